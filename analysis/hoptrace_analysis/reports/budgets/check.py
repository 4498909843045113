"""Checks runs against their budgets."""

from collections.abc import Iterator
from typing import Any, NamedTuple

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
)
from hoptrace_analysis.reports.scope import Scope, TimeSpec, scope

_COLUMNS = {
    **dict.fromkeys(("status", "agent", "budget"), pl.String),
    **dict.fromkeys(("limit", "actual"), pl.Float64),
    "unpriced_calls": pl.Int64,
    **dict.fromkeys(("detail", "run_id"), pl.String),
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


def check(
    query: Query, budgets: Budgets, run: str | None, since: TimeSpec | None, until: TimeSpec | None
) -> pl.DataFrame:
    """Return a row for each budget, with the status `ok`, `breached` or `unknown`.

    `unknown` means that the runs do not show whether the budget was met.
    """
    for agent in budgets.of_agents.keys() - {EVERY_AGENT}:
        try:
            totals.require_agent(query, agent)
        except HoptraceError as error:
            raise HoptraceError(f"{budgets.location}: {error}") from None
    run_scope = scope(query, run, budgets.since if since is None and run is None else since, until)
    run_count = query(
        f"select count(*) from internal.runs where {run_scope.where}", run_scope.parameters
    ).item()
    rows = [_min_runs_row(run_count, budgets.min_runs)]
    if run_count:
        metrics = _Metrics(query, run_scope, _complete_days_scope(query, run_scope, run, until))
        active_agents = sorted(filter(None, metrics.get_all("unpriced", True, None)))
        rows += _check_limits(budgets.of_runs, None, metrics, budgets.allow_unpriced)
        for agent, limits in _limits_by_agent(budgets, active_agents).items():
            agent_rows = _check_limits(limits, agent, metrics, budgets.allow_unpriced)
            for row in agent_rows:
                is_absent = agent not in active_agents and not row["actual"]
                rows.append(row | _absent_agent_fields(agent) if is_absent else row)
    return pl.DataFrame(rows, _COLUMNS)


def _complete_days_scope(
    query: Query, run_scope: Scope, run: str | None, until: TimeSpec | None
) -> Scope:
    """Return the scope for daily budgets, which starts at the midnight before `since`.

    Otherwise a check of the last 24 hours would never see a complete day.
    """
    since = run_scope.parameters.get("since", 0)
    without_start = scope(query, run, None, until)
    return Scope(
        f"{without_start.where} and start_ns >= {since - since % _DAY_NS}", without_start.parameters
    )


def _min_runs_row(run_count: int, min_runs: int) -> dict[str, Any]:
    row = {"status": "ok", "budget": "min_runs", "limit": min_runs, "actual": run_count}
    detail = f"{'too few' if run_count else 'no'} runs to check"
    return row if run_count >= min_runs else row | {"status": "unknown", "detail": detail}


def _limits_by_agent(budgets: Budgets, active_agents: list[str]) -> dict[str, Limits]:
    """Return each agent's limits. A limit set for the agent by name overrides the one for `*`."""
    named_limits = dict(budgets.of_agents)
    default_limits = named_limits.pop(EVERY_AGENT, {})
    other_agents = [agent for agent in active_agents if default_limits and agent != NO_AGENT]
    # If no agent ran, the `*` budgets still get rows, so that they do not pass unnoticed.
    agents = [*named_limits, *other_agents] or ([EVERY_AGENT] if default_limits else [])
    return {agent: default_limits | named_limits.get(agent, {}) for agent in agents}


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
