"""Which runs stand on each side of a comparison."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope, TimeSpec, find_run, parse_time_ns, scope

# A version, or a period: `(since, until)` or `"since..until"`, of which either may be left out.
Cohort = str | tuple[TimeSpec | None, TimeSpec | None]
_Period = tuple[int, int]
_WEEK_NS = 7 * 86_400 * 10**9
_FOR_EVER = 2**63 - 1
_PERIODS = "give two versions, or two periods such as 14d..7d 7d.."


@dataclass(frozen=True, slots=True)
class Cohorts:
    before: str
    after: str
    # SQL for the rows of `{table}` that are on either side, with the column `is_after`.
    template: str
    parameters: dict[str, Any]
    runs: str | None = None  # The same for the runs, if it has a quicker form.

    def rows(self, table: str) -> str:
        if table == "runs" and self.runs:
            return self.runs
        return self.template.replace("{table}", f"internal.{table}")


def versions(query: Query, covered: Scope) -> pl.DataFrame:
    """The versions of whole runs, whose `agent` is null, and of agents. The newest first."""
    return query(
        f"""
        select agent, version, count(*) as runs, internal.moment(min(run_start_ns)) as first_at,
            internal.moment(max(run_start_ns)) as last_at
        from (
            select null::varchar as agent, version, run_id, run_start_ns from internal.runs
            where version is not null and {covered.where}
            union all
            select distinct agent, version, run_id, run_start_ns from internal.turns
            where version is not null and {covered.where}
        )
        group by agent, version order by first_at desc, agent nulls first, version desc
        """,
        covered.parameters,
    )


def choose_cohorts(
    query: Query,
    before: Cohort | None,
    after: Cohort | None,
    agent: str | None,
    since: TimeSpec | None,
    until: TimeSpec | None,
) -> Cohorts:
    """One side alone is the later, and is set against the one before it."""
    _, latest_ns = find_run(query, None)
    sides = _chosen(query, [s for s in (before, after) if s is not None], agent, since, until)
    # Runs that begin meanwhile are left out, or one query would count what another had not.
    until_ns = min(sides.parameters["until"], latest_ns + 1)
    return replace(sides, parameters=sides.parameters | {"until": until_ns})


def _chosen(
    query: Query,
    given: list[Cohort],
    agent: str | None,
    since: TimeSpec | None,
    until: TimeSpec | None,
) -> Cohorts:
    # Each moment is read once, so that 14d..7d ends just where 7d.. starts.
    read = cache(parse_time_ns)
    periods = [period for side in given if (period := _period(side, read))]
    if not periods:
        covered = scope(query, None, since, date.max if until is None else until)
        chosen = _of_versions(query, covered, [str(side) for side in given], agent)
        return (
            _by_time_if_apart(query, chosen) if chosen else _of_latest_period(query, since, until)
        )
    if len(periods) < len(given):
        raise HoptraceError(f"a version cannot be compared with a period; {_PERIODS}")
    if agent is not None or since is not None or until is not None:
        raise HoptraceError("agent, since and until go with versions; with periods, leave them out")
    return of_periods(periods[0], periods[1]) if periods[1:] else _against_previous(periods[0])


def of_periods(before: _Period, after: _Period) -> Cohorts:
    if _overlap(before, after):
        raise HoptraceError(f"the periods overlap, so runs would be on both sides; {_PERIODS}")
    return _in_periods(_period_label(before), _period_label(after), before, after)


def _in_periods(before_label: str, after_label: str, before: _Period, after: _Period) -> Cohorts:
    rows = """(
        select *, run_start_ns >= $after_since and run_start_ns < $after_until as is_after
        from {table} where run_start_ns >= $since and run_start_ns < $until
            and (is_after or run_start_ns >= $before_since and run_start_ns < $before_until)
    )"""
    names = ("before_since", "before_until", "after_since", "after_until", "since", "until")
    bounds = (*before, *after, min(before[0], after[0]), max(before[1], after[1]))
    return Cohorts(before_label, after_label, rows, dict(zip(names, bounds, strict=True)))


def _period(side: Cohort, read: Callable[[TimeSpec], int] = parse_time_ns) -> _Period | None:
    if isinstance(side, str):
        since, dots, until = side.partition("..")
        if not dots:
            return None
        side = (since or None, until or None)
    elif not isinstance(side, tuple | list):
        return None
    start, end = (None if each is None else read(each) for each in side)
    period = start or 0, _FOR_EVER if end is None else end
    if period[0] >= period[1]:
        raise HoptraceError("a period ends before it starts; write the earlier time first: 14d..7d")
    return period


def _against_previous(period: _Period) -> Cohorts:
    start, end = period
    length = (parse_time_ns(timedelta(0)) if end == _FOR_EVER else end) - start
    if not start or length <= 0:
        raise HoptraceError("a period alone needs a start in the past, as 7d.. has")
    return of_periods((max(start - length, 0), start), period)


def _of_latest_period(query: Query, since: TimeSpec | None, until: TimeSpec | None) -> Cohorts:
    """The week up to the latest run, or half of the time with runs if that is less."""
    if since is not None and (period := _period((since, until))):
        return _against_previous(period)
    covered = scope(query, None, None, until)
    runs = f"from internal.runs where {covered.where}"
    first, last, has_week_before = query(
        f"""
        with latest as (select max(run_start_ns) as ns {runs})
        select min(run_start_ns), max(run_start_ns),
            bool_or(((from latest) - run_start_ns) // {_WEEK_NS} = 1)
        {runs}
        """,
        covered.parameters,
    ).row(0)
    if first == last:
        raise HoptraceError("there are not two runs to compare; trace more of them first")
    end = last + 1
    if has_week_before and end - first >= 2 * _WEEK_NS:
        return _against_previous((end - _WEEK_NS, end))
    middle = (first + end + 1) // 2
    return of_periods((first, middle), (middle, end))


def _period_label(period: _Period) -> str:
    start, end = (datetime.fromtimestamp(ns // 10**9, UTC) for ns in period)
    form = "%Y-%m-%d %H:%M" + (":%S" if end - start < timedelta(hours=1) else "")
    if not period[0]:
        return f"up to {end:{form}}"
    return f"since {start:{form}}" if period[1] == _FOR_EVER else f"{start:{form}} to {end:{form}}"


def _of_versions(
    query: Query, covered: Scope, given: list[str], agent: str | None
) -> Cohorts | None:
    if len(given) == 2 and given[0] == given[1]:
        raise HoptraceError(f"both sides are {given[0]!r}; {_PERIODS}")
    of_runs = _seen(query, covered, "runs", "null::varchar", "service")
    if agent is None and (pair := _pair(of_runs, given)):
        return _of_run_versions(covered, of_runs, pair)
    of_agents = _seen(query, covered, "turns", "agent", "null::varchar")
    histories = {
        name: history
        for (name,), history in of_agents.group_by("agent", maintain_order=True)
        if agent in (None, name)
    }
    if pair := next(filter(None, (_pair(each, given) for each in histories.values())), None):
        agents = [name for name, each in histories.items() if _pair(each, list(pair))]
        return _of_agent_versions(covered, sorted(agents), pair)
    if given or agent is not None:
        known = (
            of_agents.filter(agent=agent) if agent is not None else pl.concat([of_runs, of_agents])
        )
        raise HoptraceError(
            _why_not(given, agent, known["version"].unique(maintain_order=True).to_list())
        )
    return None


def _seen(query: Query, covered: Scope, table: str, agent: str, service: str) -> pl.DataFrame:
    return query(
        f"""
        select {agent} as agent, version, min({service}) as service,
            min(run_start_ns) as first_ns, max(run_start_ns) as last_ns
        from internal.{table} where version is not null and {covered.where}
        group by 1, 2 order by first_ns desc, 1, 2 desc
        """,
        covered.parameters,
    )


def _pair(history: pl.DataFrame, given: list[str]) -> tuple[str, str] | None:
    """The versions asked for, or else the newest and the one before it."""
    services = dict(history.select("version", "service").iter_rows())
    if not services or not services.keys() >= set(given):
        return None
    if len(given) == 2:
        return given[0], given[1]
    names = list(services)
    after = given[0] if given else names[0]
    earlier = names[names.index(after) + 1 :]
    # Another service's versions are not this one's past, unless it has no other.
    own = [name for name in earlier if services[name] == services[after]]
    return ((own or earlier)[0], after) if earlier else None


def _why_not(given: list[str], agent: str | None, known: list[str]) -> str:
    whose = "no run or agent has" if agent is None else f"no turn of {agent!r} has"
    listed = f"the versions are {truncate(', '.join(known), 200)}"
    if not known:
        listed = 'set one with tags={"version": ...} on a run, or version= on an agent'
    if missing := next((name for name in given if name not in known), None):
        is_time = re.fullmatch(r"\d+[smhdw]|\d{4}-\d\d-\d\d.*", missing)
        remedy = f"a period has two dots, as in {missing}.." if is_time else listed
        return f"{whose} the version {missing!r}; {remedy}"
    if len(given) == 2:
        return f"{given[0]!r} and {given[1]!r} are not versions of one thing; {_PERIODS}"
    return f"{whose} {'an earlier' if known else 'a'} version to compare with; {listed}"


def _of_run_versions(covered: Scope, seen: pl.DataFrame, pair: tuple[str, str]) -> Cohorts:
    """A run is taken to be on the side that its time suggests. Only the exceptions are joined."""
    both = seen.filter(pl.col("version").is_in(pair))
    first, last = both.select(pl.min("first_ns"), pl.max("last_ns")).row(0)
    within = f"run_start_ns between {first} and {last} and {covered.where}"
    is_late = f"run_start_ns >= {both.filter(version=pair[1])['first_ns'].item()}"
    side = "case version when $after then true when $before then false end"
    runs = (
        f"(select *, {side} as is_after from internal.runs where {within} and is_after is not null)"
    )
    rows = f"""(
        select t.*, if(odd_id is null, {is_late}, side) as is_after
        from {{table}} t left join (
            select run_id as odd_id, {side} as side from internal.runs
            where {within} and side is distinct from ({is_late})
        ) on odd_id = run_id
        where {within} and is_after is not null
    )"""
    parameters = covered.parameters | {"before": pair[0], "after": pair[1]}
    return Cohorts(f"version {pair[0]}", f"version {pair[1]}", rows, parameters, runs)


def _of_agent_versions(covered: Scope, agents: list[str], pair: tuple[str, str]) -> Cohorts:
    """A run in which they had both versions is on neither side."""
    members = f"""
        select run_id, bool_or(version = $after) as is_after from internal.turns
        where list_contains($agents, agent) and version in ($before, $after) and {covered.where}
        group by run_id having bool_or(version = $after) <> bool_or(version = $before)
    """
    before, after = (f"version {name} of {', '.join(agents)}" for name in pair)
    parameters = covered.parameters | {"agents": agents, "before": pair[0], "after": pair[1]}
    rows = f"(from {{table}} join ({members}) using (run_id) where {covered.where})"
    return Cohorts(before, after, rows, parameters)


def _by_time_if_apart(query: Query, sides: Cohorts) -> Cohorts:
    """Where each version had its time to itself, a run's start tells its side, with no join."""
    extents = query(
        f"""
        select min(run_start_ns) as since, max(run_start_ns) + 1 as until, count(*) as runs
        from {sides.rows("runs")} group by is_after order by is_after
        """,
        sides.parameters,
    )
    periods = extents.select("since", "until").rows()
    if len(periods) < 2 or _overlap(*periods):
        return sides
    timed = _in_periods(sides.before, sides.after, *periods)
    runs = query(f"select count(*) from {timed.rows('runs')}", timed.parameters).item()
    return timed if runs == extents["runs"].sum() else sides


def _overlap(a: _Period, b: _Period) -> bool:
    return max(a[0], b[0]) < min(a[1], b[1])
