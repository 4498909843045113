"""Selects the two cohorts of runs to compare: two versions or two periods."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.filters import NO_FILTER, Filter
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.scope import Scope, TimeSpec, find_run, parse_time_ns, scope

# A version or a period. A period is `(since, until)` or `"since..until"`, and either bound may be
# omitted.
Cohort = str | tuple[TimeSpec | None, TimeSpec | None]
_Period = tuple[int, int]
# A period's total is incomplete if the runs begin later than this share of the way through it.
MAX_UNCOVERED = 0.2
_WEEK_NS = 7 * 86_400 * 10**9
_NO_END = 2**63 - 1
_USAGE_HINT = "give two versions, or two periods such as 14d..7d 7d.."


@dataclass(frozen=True, slots=True)
class Cohorts:
    """Two cohorts of runs: their labels, and the SQL that selects their rows."""

    before: str
    after: str
    # SQL for the rows of `{table}` that are in either cohort, with an added `is_after` column.
    template: str
    parameters: dict[str, Any]
    runs: str | None = None  # Faster SQL for the runs table, if there is any.
    periods: tuple[_Period, _Period] | None = None  # Unless the cohorts are versions.
    # The arguments of `compare` that select these cohorts, whatever runs arrive later.
    pinned: dict[str, str] = field(default_factory=dict)
    filter: Filter = NO_FILTER  # For errors. It is already part of the SQL.

    def filtered(self, run_filter: Filter) -> "Cohorts":
        """Narrow cohorts that were selected by time alone to the runs that match a filter."""
        if not run_filter:
            return self
        period = "run_start_ns >= $since and run_start_ns < $until"
        return replace(
            self,
            template=f"(from {self.template} where {run_filter.condition(period)})",
            runs=f"(from {self.rows('runs')} where {run_filter.of_runs(period)})",
            parameters=self.parameters | run_filter.parameters,
        )

    @property
    def bounds(self) -> list[tuple[int | None, int | None]]:
        """Each period's start and end, with None for an open one. Versions have none."""
        return [(a or None, None if b == _NO_END else b) for a, b in self.periods or ()]

    def rows(self, table: str) -> str:
        if table == "runs" and self.runs:
            return self.runs
        return self.template.replace("{table}", f"internal.{table}")


def versions(query: Query, run_scope: Scope) -> pl.DataFrame:
    """List the versions of runs (with a null `agent`) and of agents, newest first."""
    return query(
        f"""
        select agent, version, count(*) as runs, internal.moment(min(run_start_ns)) as first_at,
            internal.moment(max(run_start_ns)) as last_at
        from (
            select null::varchar as agent, version, run_id, run_start_ns from internal.runs
            where version is not null and {run_scope.where}
            union all
            select distinct agent, version, run_id, run_start_ns from internal.turns
            where version is not null and {run_scope.where}
        )
        group by agent, version order by first_at desc, agent nulls first, version desc
        """,
        run_scope.parameters,
    )


def choose_cohorts(
    query: Query,
    before: Cohort | None,
    after: Cohort | None,
    agent: str | None,
    since: TimeSpec | None,
    until: TimeSpec | None,
    run_filter: Filter = NO_FILTER,
) -> Cohorts:
    """Select the two cohorts to compare.

    If only one is given, it is the later cohort, and is compared with the version or period before
    it.
    """
    latest_ns = query("select max(run_start_ns) from internal.runs", {}).item()
    if latest_ns is None:
        _, latest_ns = find_run(query, None)  # It explains why there are no runs.
    matching = f"select 1 from internal.runs where {run_filter.of_runs()} limit 1"
    if run_filter and query(matching, run_filter.parameters).is_empty():
        raise HoptraceError(f"no runs match {run_filter}, so there is nothing to compare")
    specs = [spec for spec in (before, after) if spec is not None]
    cohorts = _resolve_cohorts(query, specs, agent, since, until, run_filter)
    if cohorts.periods:
        cohorts = cohorts.filtered(run_filter)
    # Leave out runs that start during the comparison, so that all its queries see the same runs.
    until_ns = min(cohorts.parameters["until"], latest_ns + 1)
    return replace(cohorts, parameters=cohorts.parameters | {"until": until_ns}, filter=run_filter)


def _resolve_cohorts(
    query: Query,
    specs: list[Cohort],
    agent: str | None,
    since: TimeSpec | None,
    until: TimeSpec | None,
    run_filter: Filter,
) -> Cohorts:
    # Parse each time only once, so that 14d..7d ends exactly where 7d.. starts.
    parse_time = cache(parse_time_ns)
    periods = [period for spec in specs if (period := _parse_period(spec, parse_time))]
    if not periods:
        run_scope = scope(query, None, since, date.max if until is None else until, run_filter)
        by_version = _version_cohorts(query, run_scope, [str(spec) for spec in specs], agent)
        return (
            _select_by_time_if_disjoint(query, by_version, run_filter)
            if by_version
            else _latest_period_cohorts(query, since, until, run_filter)
        )
    if len(periods) < len(specs):
        raise HoptraceError(f"a version cannot be compared with a period; {_USAGE_HINT}")
    if agent is not None or since is not None or until is not None:
        raise HoptraceError("agent, since and until apply only to versions; omit them for periods")
    if len(periods) == 1:
        return _with_previous_period(periods[0])
    return cohorts_from_periods(periods[0], periods[1])


def cohorts_from_periods(before: _Period, after: _Period) -> Cohorts:
    if _overlap(before, after):
        raise HoptraceError(f"the periods overlap, so some runs would count twice; {_USAGE_HINT}")
    cohorts = _period_cohorts(_period_label(before), _period_label(after), before, after)
    pinned = {"before": _period_spec(before), "after": _period_spec(after)}
    return replace(cohorts, periods=(before, after), pinned=pinned)


def _period_cohorts(
    before_label: str, after_label: str, before: _Period, after: _Period
) -> Cohorts:
    rows = """(
        select *, run_start_ns >= $after_since and run_start_ns < $after_until as is_after
        from {table} where run_start_ns >= $since and run_start_ns < $until
            and (is_after or run_start_ns >= $before_since and run_start_ns < $before_until)
    )"""
    names = ("before_since", "before_until", "after_since", "after_until", "since", "until")
    bounds = (*before, *after, min(before[0], after[0]), max(before[1], after[1]))
    return Cohorts(before_label, after_label, rows, dict(zip(names, bounds, strict=True)))


def _parse_period(
    spec: Cohort, parse_time: Callable[[TimeSpec], int] = parse_time_ns
) -> _Period | None:
    """Return a period's bounds in nanoseconds, or None if `spec` is a version."""
    if isinstance(spec, str):
        since, dots, until = spec.partition("..")
        if not dots:
            return None
        spec = (since or None, until or None)
    elif not isinstance(spec, tuple | list):
        return None
    start, end = (None if bound is None else parse_time(bound) for bound in spec)
    period = start or 0, _NO_END if end is None else end
    if period[0] >= period[1]:
        raise HoptraceError("a period ends before it starts; write the earlier time first: 14d..7d")
    return period


def _with_previous_period(period: _Period) -> Cohorts:
    start, end = period
    length = (parse_time_ns(timedelta(0)) if end == _NO_END else end) - start
    if not start or length <= 0:
        raise HoptraceError("a single period needs a start in the past, such as 7d..")
    return cohorts_from_periods((max(start - length, 0), start), period)


def _latest_period_cohorts(
    query: Query, since: TimeSpec | None, until: TimeSpec | None, run_filter: Filter
) -> Cohorts:
    """Compare the week up to the latest run with the week before.

    If the runs do not cover both weeks, compare the two halves of the time that they do cover.
    """
    if since is not None and (period := _parse_period((since, until))):
        return _with_previous_period(period)
    run_scope = scope(query, None, None, until, run_filter)
    runs = f"from internal.runs where {run_scope.of_runs}"
    first, last, has_week_before = query(
        f"""
        with latest as (select max(run_start_ns) as ns {runs})
        select min(run_start_ns), max(run_start_ns),
            bool_or(((from latest) - run_start_ns) // {_WEEK_NS} = 1)
        {runs}
        """,
        run_scope.parameters,
    ).row(0)
    if first == last:
        fix = f"fewer match {run_filter}" if run_filter else "trace more runs first"
        raise HoptraceError(f"a comparison needs at least two runs; {fix}")
    first, middle, end = halve(first, last + 1)
    if has_week_before and end - first >= 2 * _WEEK_NS:
        return _with_previous_period((end - _WEEK_NS, end))
    return cohorts_from_periods((first, middle), (middle, end))


def halve(start: int, end: int) -> tuple[int, int, int]:
    """Return a period's start, middle and end, in whole microseconds, as a date has them."""
    start, end = start // 1000, -(-end // 1000)
    return start * 1000, (start + end) // 2 * 1000, end * 1000


def _period_label(period: _Period) -> str:
    start, end = (datetime.fromtimestamp(ns // 10**9, UTC) for ns in period)
    time_format = "%Y-%m-%d %H:%M" + (":%S" if end - start < timedelta(hours=1) else "")
    if not period[0]:
        return f"up to {end:{time_format}}"
    if period[1] == _NO_END:
        return f"since {start:{time_format}}"
    return f"{start:{time_format}} to {end:{time_format}}"


def _period_spec(period: _Period) -> str:
    """Write a period as `since..until`, with dates in the place of ages and of an open end."""
    start, end = period
    end = max(parse_time_ns(timedelta(0)), start + 1000) if end == _NO_END else end
    # A time is read to the microsecond, so round up, which keeps a period's last run in it.
    times = (to_datetime(ns + 999).replace(tzinfo=None).isoformat() for ns in (start, end))
    return "..".join(text.removesuffix(":00").removesuffix("T00:00") for text in times)


def _version_cohorts(
    query: Query, run_scope: Scope, requested: list[str], agent: str | None
) -> Cohorts | None:
    """Select cohorts by run version, or failing that by agent version.

    Return None if nothing was requested and there are no two versions to compare.
    """
    if len(requested) == 2 and requested[0] == requested[1]:
        raise HoptraceError(f"before and after are both {requested[0]!r}; {_USAGE_HINT}")
    run_versions = _version_history(query, run_scope, "runs", "null::varchar", "service")
    if agent is None and (pair := _pick_version_pair(run_versions, requested)):
        return _run_version_cohorts(run_scope, run_versions, pair)
    agent_versions = _version_history(query, run_scope, "turns", "agent", "null::varchar")
    histories = {
        name: history
        for (name,), history in agent_versions.group_by("agent", maintain_order=True)
        if agent in (None, name)
    }
    pairs = (_pick_version_pair(history, requested) for history in histories.values())
    if pair := next(filter(None, pairs), None):
        agents = [
            name for name, history in histories.items() if _pick_version_pair(history, list(pair))
        ]
        return _agent_version_cohorts(run_scope, sorted(agents), pair)
    if requested or agent is not None:
        if agent is None:
            known = pl.concat([run_versions, agent_versions])
        else:
            known = agent_versions.filter(agent=agent)
        known_versions = known["version"].unique(maintain_order=True).to_list()
        raise HoptraceError(_explain_missing_versions(requested, agent, known_versions))
    return None


def _version_history(
    query: Query, run_scope: Scope, table: str, agent: str, service: str
) -> pl.DataFrame:
    return query(
        f"""
        select {agent} as agent, version, min({service}) as service,
            min(run_start_ns) as first_ns, max(run_start_ns) as last_ns
        from internal.{table} where version is not null and {run_scope.where}
        group by 1, 2 order by first_ns desc, 1, 2 desc
        """,
        run_scope.parameters,
    )


def _pick_version_pair(history: pl.DataFrame, requested: list[str]) -> tuple[str, str] | None:
    """Return the requested versions, by default the newest and the one before it."""
    services = dict(history.select("version", "service").iter_rows())
    if not services or not services.keys() >= set(requested):
        return None
    if len(requested) == 2:
        return requested[0], requested[1]
    names = list(services)
    after = requested[0] if requested else names[0]
    earlier = names[names.index(after) + 1 :]
    # Use another service's version only if this service has no earlier one.
    same_service = [name for name in earlier if services[name] == services[after]]
    return ((same_service or earlier)[0], after) if earlier else None


def _explain_missing_versions(
    requested: list[str], agent: str | None, known_versions: list[str]
) -> str:
    subject = "no run or agent has" if agent is None else f"no turn of {agent!r} has"
    versions_hint = f"the versions are {truncate(', '.join(known_versions), 200)}"
    if not known_versions:
        versions_hint = 'set one with tags={"version": ...} on a run, or version= on an agent'
    if missing := next((name for name in requested if name not in known_versions), None):
        is_time = re.fullmatch(r"\d+[smhdw]|\d{4}-\d\d-\d\d.*", missing)
        fix = f"a period needs two dots, as in {missing}.." if is_time else versions_hint
        return f"{subject} the version {missing!r}; {fix}"
    if len(requested) == 2:
        return (
            f"{requested[0]!r} and {requested[1]!r} are versions of different things; {_USAGE_HINT}"
        )
    wanted = "an earlier version" if known_versions else "a version"
    return f"{subject} {wanted} to compare with; {versions_hint}"


def _run_version_cohorts(run_scope: Scope, history: pl.DataFrame, pair: tuple[str, str]) -> Cohorts:
    """Select cohorts by the runs' versions.

    To keep the join small, a row's cohort is guessed from its run's start time, and only the runs
    for which that guess is wrong are joined.
    """
    both = history.filter(pl.col("version").is_in(pair))
    first, last = both.select(pl.min("first_ns"), pl.max("last_ns")).row(0)
    in_range = f"run_start_ns between {first} and {last} and {run_scope.where}"
    is_late = f"run_start_ns >= {both.filter(version=pair[1])['first_ns'].item()}"
    by_version = "case version when $after then true when $before then false end"
    runs = f"""(
        select *, {by_version} as is_after from internal.runs
        where {in_range} and is_after is not null
    )"""
    rows = f"""(
        select t.*, if(exception_id is null, {is_late}, actual_is_after) as is_after
        from {{table}} t left join (
            select run_id as exception_id, {by_version} as actual_is_after from internal.runs
            where {in_range} and actual_is_after is distinct from ({is_late})
        ) on exception_id = run_id
        where {in_range} and is_after is not null
    )"""
    parameters = run_scope.parameters | {"before": pair[0], "after": pair[1]}
    pinned = {"before": pair[0], "after": pair[1]}
    return Cohorts(f"version {pair[0]}", f"version {pair[1]}", rows, parameters, runs, None, pinned)


def _agent_version_cohorts(run_scope: Scope, agents: list[str], pair: tuple[str, str]) -> Cohorts:
    """Select cohorts by the agents' versions. A run that has both versions is in neither."""
    members = f"""
        select run_id, bool_or(version = $after) as is_after from internal.turns
        where list_contains($agents, agent) and version in ($before, $after) and {run_scope.where}
        group by run_id having bool_or(version = $after) <> bool_or(version = $before)
    """
    before, after = (f"version {name} of {', '.join(agents)}" for name in pair)
    parameters = run_scope.parameters | {"agents": agents, "before": pair[0], "after": pair[1]}
    rows = f"(from {{table}} join ({members}) using (run_id) where {run_scope.where})"
    pinned = {"before": pair[0], "after": pair[1]} | (
        {"agent": agents[0]} if len(agents) == 1 else {}
    )
    return Cohorts(before, after, rows, parameters, pinned=pinned)


def _select_by_time_if_disjoint(query: Query, cohorts: Cohorts, run_filter: Filter) -> Cohorts:
    """Select the cohorts by start time, which needs no join, if that selects the same runs.

    That is the case if, while each version was in use, no other run started.
    """
    extents = query(
        f"""
        select min(run_start_ns) as since, max(run_start_ns) + 1 as until, count(*) as runs
        from {cohorts.rows("runs")} group by is_after order by is_after
        """,
        cohorts.parameters,
    )
    periods = extents.select("since", "until").rows()
    if len(periods) < 2 or _overlap(*periods):
        return cohorts
    by_time = _period_cohorts(cohorts.before, cohorts.after, *periods).filtered(run_filter)
    runs = query(f"select count(*) from {by_time.rows('runs')}", by_time.parameters).item()
    return replace(by_time, pinned=cohorts.pinned) if runs == extents["runs"].sum() else cohorts


def _overlap(a: _Period, b: _Period) -> bool:
    return max(a[0], b[0]) < min(a[1], b[1])
