"""Checks runs against their budgets."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.budgets.budget_file import (
    COSTS,
    EVERY_AGENT,
    FINDINGS,
    Budgets,
    Limits,
    Section,
    Table,
)
from hoptrace_analysis.reports.filters import Filter, Terms, Where, intersect, resolve_filter
from hoptrace_analysis.reports.scope import Scope, TimeSpec, scope

_COLUMNS = {
    **dict.fromkeys(("status", "agent", "budget"), pl.String),
    **dict.fromkeys(("limit", "actual"), pl.Float64),
    "unpriced_calls": pl.Int64,
    **dict.fromkeys(("detail", "run_id", "where"), pl.String),
}
_DAILY = "daily_cost_usd"
_DAY_NS = 86_400 * 10**9
# Each query returns (agent, value, worst run, detail), with a null agent for a run-level budget.
# `measured` holds the runs, or the turns for an agent's budget. `calls` holds the calls made on the
# days that the runs cover.
_METRIC_QUERIES = {
    "run_cost_usd": """
        select agent, max(usd), arg_max(run_id, (usd, run_id)),
            format('the most expensive of {:,}', count(*))
        from (select agent, run_id, coalesce(sum(cost_usd), 0) as usd from measured group by all)
        group by agent
    """,
    "mean_run_cost_usd": """
        select agent, coalesce(sum(cost_usd), 0) / (select count(*) from scoped_runs), null, null
        from measured group by agent
    """,
    _DAILY: """
        select agent, max(usd), null, 'on ' || arg_max(day, (usd, day)) from (
            select agent, make_timestamp(start_ns // 1000)::date as day,
                coalesce(sum(cost_usd), 0) as usd
            from calls group by all
        ) group by agent
    """,
    "p95_s": """
        select agent, quantile_cont(duration_ns, 0.95) / 1e9, arg_max(run_id, duration_ns), null
        from measured group by agent
    """,
    "error_rate": """
        select agent, avg(failed::int), arg_max(run_id, run_start_ns) filter (failed),
            format('{:,} of {:,}', count(*) filter (failed), count(*))
        from measured group by agent
    """,
    "unpriced": "select agent, sum(unpriced_calls), null, null from measured group by agent",
    "unpriced_daily": """
        select agent, count(*), null, null from calls
        where kind = 'model' and (cost_usd is null or is_partial) group by agent
    """,
    FINDINGS: """
        select agent, count(*), arg_max(run_id, run_start_ns), arg_max(summary, run_start_ns)
        from findings where kind = $kind group by agent
    """,
}


class _Measurement(NamedTuple):
    actual: float = 0.0
    run_id: str | None = None
    detail: str | None = None


class _Metrics:
    """The metrics of the runs in a scope. Each is queried once, for all agents together."""

    def __init__(self, query: Query, run_scope: Scope, day_scope: Scope) -> None:
        self._query, self._run_scope, self._day_scope = query, run_scope, day_scope
        self._cache: dict[tuple[str, bool, str | None], dict[str | None, _Measurement]] = {}

    def get(self, name: str, agent: str | None, kind: str | None = None) -> _Measurement:
        return self.get_all(name, agent is not None, kind).get(agent, _Measurement())

    def get_all(
        self, name: str, by_agent: bool, kind: str | None
    ) -> dict[str | None, _Measurement]:
        if (key := (name, by_agent, kind)) not in self._cache:
            parameters = self._run_scope.parameters | self._day_scope.parameters
            parameters |= {"kind": kind} if kind else {}
            rows = self._query(
                self._with_clause(by_agent) + _METRIC_QUERIES[name], parameters
            ).iter_rows()
            self._cache[key] = {
                agent: _Measurement(round(actual, 12), *rest) for agent, actual, *rest in rows
            }
        return self._cache[key]

    def _with_clause(self, by_agent: bool) -> str:
        where = f"where {self._run_scope.where}"
        columns = "*" if by_agent else "* replace (null::varchar as agent)"
        turns = f"select *, errors > 0 as failed from internal.turns {where}"
        runs = "select *, null::varchar as agent, status = 'error' as failed from scoped_runs"
        return f"""
            with scoped_runs as not materialized (from internal.runs {where}),
                measured as ({turns if by_agent else runs}),
                calls as (select {columns} from internal.calls where {self._day_scope.where}),
                findings as (select {columns} from internal.findings {where})
        """


class _Selection(NamedTuple):
    """The runs that match one of the file's filters."""

    filter: Filter
    run_count: int
    metrics: _Metrics

    @property
    def agents(self) -> list[str]:
        return sorted(filter(None, self.metrics.get_all("unpriced", True, None)))


class _Selections:
    """Selects the runs for each of the file's filters once, within those that are being checked."""

    def __init__(self, query: Query, period: Scope, days: Scope, requested: Terms) -> None:
        self._query, self._period, self._days, self._requested = query, period, days, requested
        self.used: dict[object, _Selection] = {}

    def get(self, where: Terms) -> _Selection | None:
        """Return None if the requested filter rules out this one, as prod rules out staging."""
        terms = intersect(self._requested, where)
        if terms is None:
            return None
        if (key := frozenset(terms.items())) not in self.used:
            run_filter = resolve_filter(self._query, terms, strict=False)
            runs, days = self._period.filtered(run_filter), self._days
            # The days' scope is on the calls' own times, so the filter's runs cannot share it.
            days = Scope(
                f"{days.where} and {run_filter.condition()}",
                days.parameters | run_filter.parameters,
            )
            sql = f"select count(*) from internal.runs where {runs.where}"
            run_count = self._query(sql, runs.parameters).item()
            self.used[key] = _Selection(run_filter, run_count, _Metrics(self._query, runs, days))
        return self.used[key]


def check(
    query: Query,
    budgets: Budgets,
    run: str | None,
    since: TimeSpec | None,
    until: TimeSpec | None,
    where: Where | None = None,
) -> pl.DataFrame:
    """Return a row for each budget, with the status `ok`, `breached` or `unknown`.

    `unknown` means that the runs do not show whether the budget was met. The first rows are those
    of `min_runs`, one for each filter.
    """
    for agent in {name for each in budgets.sections for name in each.of_agents} - {EVERY_AGENT}:
        try:
            totals.require_agent(query, agent)
        except HoptraceError as error:
            raise HoptraceError(f"{budgets.location}: {error}") from None
    period = scope(query, run, budgets.since if since is None and run is None else since, until)
    requested = resolve_filter(query, where)
    days = _complete_days_scope(query, period, run, until)
    selections = _Selections(query, period, days, dict(requested.terms))
    rows = [
        row
        for section in budgets.sections
        for row in _check_section(section, selections, budgets.allow_unpriced)
    ]
    counts = [_min_runs_row(each, budgets.min_runs) for each in selections.used.values()]
    if not counts:
        detail = "; ".join(("no budget applies to these runs", *requested.warnings))
        row = _min_runs_row(cast(_Selection, selections.get({})), budgets.min_runs)
        counts = [row | {"status": "unknown", "detail": detail}]
    return pl.DataFrame([*counts, *rows], _COLUMNS)


def _check_section(
    section: Section, selections: _Selections, allow_unpriced: bool
) -> Iterator[dict[str, Any]]:
    for agent, table in _tables(section, selections):
        selection = selections.get(table.where) if table.limits else None
        if selection is None or not selection.run_count:
            continue
        for row in _check_limits(table.limits, agent, selection.metrics, allow_unpriced):
            if agent is not None and agent not in selection.agents and not row["actual"]:
                row.update(_absent_agent_fields(agent))
            yield row | {"where": str(selection.filter) or None}


def _tables(section: Section, selections: _Selections) -> Iterator[tuple[str | None, Table]]:
    """Yield the runs' limits, then each agent's. One set by name overrides the one for `*`."""
    yield None, section.of_runs
    named = dict(section.of_agents)
    default = named.pop(EVERY_AGENT, None)
    if default is None:
        yield from named.items()
        return
    for agent, table in named.items():
        for name in default.limits | table.limits:
            source = table if name in table.limits else default
            yield agent, Table({name: source.limits[name]}, source.where)
    selection = selections.get(default.where)
    active = [agent for agent in (selection.agents if selection else ()) if agent != NO_AGENT]
    # If no agent ran, the `*` budgets still get rows, so that they do not pass unnoticed.
    for agent in active or ([] if named else [EVERY_AGENT]):
        if agent not in named:
            yield agent, default


def _complete_days_scope(
    query: Query, run_scope: Scope, run: str | None, until: TimeSpec | None
) -> Scope:
    """Return the scope for daily budgets, which starts at the midnight before `since`.

    Otherwise a check of the last 24 hours would never see a complete day.
    """
    since = run_scope.parameters.get("since", 0)
    without_start = scope(query, run, None, until)
    where = f"{without_start.where} and start_ns >= {since - since % _DAY_NS}"
    return Scope(where, without_start.parameters)


def _min_runs_row(selection: _Selection, min_runs: int) -> dict[str, Any]:
    run_count, where = selection.run_count, str(selection.filter) or None
    row = {"budget": "min_runs", "limit": min_runs, "actual": run_count, "where": where}
    # A mistyped name must not pass, even where no runs would.
    detail = "; ".join(selection.filter.warnings)
    if not detail and run_count < min_runs:
        detail = f"{'too few' if run_count else 'no'} runs to check"
    return row | ({"status": "unknown", "detail": detail} if detail else {"status": "ok"})


def _absent_agent_fields(agent: str) -> dict[str, Any]:
    if agent == EVERY_AGENT:
        return {"status": "unknown", "actual": None, "detail": "these runs have no agents"}
    return {"detail": "the agent did not take part in these runs"}


def _check_limits(
    limits: Limits, agent: str | None, metrics: _Metrics, allow_unpriced: bool
) -> Iterator[dict[str, Any]]:
    for name, limit in limits.items():
        if name == FINDINGS:
            for kind in limit:
                yield _result_row(agent, f"{name}: {kind}", 0, metrics.get(name, agent, kind))
            continue
        row = _result_row(agent, name, limit, metrics.get(name, agent))
        if name in COSTS:
            unpriced_count = metrics.get("unpriced_daily" if name == _DAILY else "unpriced", agent)
            row["unpriced_calls"] = unpriced = int(unpriced_count.actual)
            if unpriced and not allow_unpriced and row["status"] == "ok":
                detail = f"it excludes {plural(unpriced, 'unpriced call')}; see `hoptrace doctor`"
                row |= {"status": "unknown", "detail": detail}
            if unpriced and not row["actual"]:
                row["actual"] = None
        yield row


def _result_row(
    agent: str | None, budget: str, limit: float, measurement: _Measurement
) -> dict[str, Any]:
    status = "breached" if measurement.actual > limit else "ok"
    return {
        "status": status,
        "agent": agent,
        "budget": budget,
        "limit": limit,
        **measurement._asdict(),
    }
