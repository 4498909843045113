"""Holds runs to their budgets."""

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
# Each gives a figure for every `agent`, with the worst run and a detail. `parts` has the runs, or
# else the turns, and `calls` the calls of their days.
_FIGURES = {
    "run_cost_usd": """
        select agent, max(usd), arg_max(run_id, (usd, run_id)),
            format('the dearest of {:,}', count(*))
        from (select agent, run_id, coalesce(sum(cost_usd), 0) as usd from parts group by all)
        group by agent
    """,
    "mean_run_cost_usd": """
        select agent, coalesce(sum(cost_usd), 0) / (select count(*) from covered), null, null
        from parts group by agent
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
        from parts group by agent
    """,
    "error_rate": """
        select agent, avg(failed::int), arg_max(run_id, run_start_ns) filter (failed),
            format('{:,} of {:,}', count(*) filter (failed), count(*))
        from parts group by agent
    """,
    "unpriced": "select agent, sum(unpriced_calls), null, null from parts group by agent",
    "unpriced_daily": """
        select agent, count(*), null, null from calls
        where kind = 'model' and cost_usd is null group by agent
    """,
    FINDINGS: """
        select agent, count(*), arg_max(run_id, run_start_ns), arg_max(summary, run_start_ns)
        from findings where kind = $kind group by agent
    """,
}


class _Figure(NamedTuple):
    actual: float = 0.0
    run_id: str | None = None
    detail: str | None = None


class _Books:
    """The figures of the runs in a scope, each fetched once for all agents."""

    def __init__(self, query: Query, covered: Scope, days: Scope) -> None:
        self._query, self._covered, self._days = query, covered, days
        self._fetched: dict[tuple[str, bool, str | None], dict[str | None, _Figure]] = {}

    def of(self, name: str, agent: str | None, kind: str | None = None) -> _Figure:
        return self.every(name, agent is not None, kind).get(agent, _Figure())

    def every(self, name: str, by_agent: bool, kind: str | None) -> dict[str | None, _Figure]:
        if (key := (name, by_agent, kind)) not in self._fetched:
            parameters = self._covered.parameters | self._days.parameters
            parameters |= {"kind": kind} if kind else {}
            rows = self._query(self._tables(by_agent) + _FIGURES[name], parameters).iter_rows()
            self._fetched[key] = {who: _Figure(round(x, 12), *rest) for who, x, *rest in rows}
        return self._fetched[key]

    def _tables(self, by_agent: bool) -> str:
        where = f"where {self._covered.where}"
        whose = "*" if by_agent else "* replace (null::varchar as agent)"
        turns = f"select *, errors > 0 as failed from internal.turns {where}"
        runs = "select *, null::varchar as agent, status = 'error' as failed from covered"
        return f"""
            with covered as not materialized (from internal.runs {where}),
                parts as ({turns if by_agent else runs}),
                calls as (select {whose} from internal.calls where {self._days.where}),
                findings as (select {whose} from internal.findings {where})
        """


def check(
    query: Query, budgets: Budgets, run: str | None, since: TimeSpec | None, until: TimeSpec | None
) -> pl.DataFrame:
    """A row for each budget: `ok`, `breached`, or `unknown` where the runs cannot show it."""
    for agent in budgets.of_agents.keys() - {EVERY_AGENT}:
        try:
            totals.require_agent(query, agent)
        except HoptraceError as mistake:
            raise HoptraceError(f"{budgets.location}: {mistake}") from None
    covered = scope(query, run, budgets.since if since is None and run is None else since, until)
    runs = query(
        f"select count(*) from internal.runs where {covered.where}", covered.parameters
    ).item()
    rows = [_about_runs(runs, budgets.min_runs)]
    if runs:
        figures = _Books(query, covered, _whole_days(query, covered, run, until))
        active = sorted(filter(None, figures.every("unpriced", True, None)))
        rows += _held_to(budgets.of_runs, None, figures, budgets.allow_unpriced)
        for agent, limits in _agents_limits(budgets, active).items():
            held = _held_to(limits, agent, figures, budgets.allow_unpriced)
            rows += (r if agent in active or r["actual"] else r | _absent(agent) for r in held)
    return pl.DataFrame(rows, _COLUMNS)


def _whole_days(query: Query, covered: Scope, run: str | None, until: TimeSpec | None) -> Scope:
    """From the midnight before, or a check of the last 24 hours would never see a day whole."""
    since = covered.parameters.get("since", 0)
    earlier = scope(query, run, None, until)
    return Scope(f"{earlier.where} and start_ns >= {since - since % _DAY_NS}", earlier.parameters)


def _about_runs(runs: int, min_runs: int) -> dict[str, Any]:
    row = {"status": "ok", "budget": "min_runs", "limit": min_runs, "actual": runs}
    detail = f"{'too few' if runs else 'no'} runs to check"
    return row if runs >= min_runs else row | {"status": "unknown", "detail": detail}


def _agents_limits(budgets: Budgets, active: list[str]) -> dict[str, Limits]:
    """An agent's own limit goes before that for every agent."""
    named = dict(budgets.of_agents)
    common = named.pop(EVERY_AGENT, {})
    others = [agent for agent in active if common and agent != NO_AGENT]
    # Where no agent ran, the budgets for all of them are still to be seen.
    agents = [*named, *others] or ([EVERY_AGENT] if common else [])
    return {agent: common | named.get(agent, {}) for agent in agents}


def _absent(agent: str) -> dict[str, Any]:
    if agent == EVERY_AGENT:
        return {"status": "unknown", "actual": None, "detail": "these runs have no agents"}
    return {"detail": "it took no part in these runs"}


def _held_to(
    limits: Limits, agent: str | None, figures: _Books, allow_unpriced: bool
) -> Iterator[dict[str, Any]]:
    for name, limit in limits.items():
        if name == FINDINGS:
            for kind in limit:
                yield _row(agent, f"{name}: {kind}", 0, figures.of(name, agent, kind))
            continue
        row = _row(agent, name, limit, figures.of(name, agent))
        if name in COSTS:
            lacking = figures.of("unpriced_daily" if name == _DAILY else "unpriced", agent)
            row["unpriced_calls"] = unpriced = int(lacking.actual)
            if unpriced and not allow_unpriced and row["status"] == "ok":
                detail = f"it lacks {plural(unpriced, 'unpriced call')}; `hoptrace doctor` says why"
                row |= {"status": "unknown", "detail": detail}
            if unpriced and not row["actual"]:
                row["actual"] = None
        yield row


def _row(agent: str | None, budget: str, limit: float, figure: _Figure) -> dict[str, Any]:
    status = "breached" if figure.actual > limit else "ok"
    return {"status": status, "agent": agent, "budget": budget, "limit": limit, **figure._asdict()}
