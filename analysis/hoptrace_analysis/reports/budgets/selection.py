"""The runs and calls that a budget applies to, and the figures that are measured on them."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.budgets.budget_file import (
    ERROR_RATE,
    FINDINGS,
    MEAN_COST,
    P95,
    RUN_COST,
)
from hoptrace_analysis.reports.filters import Filter, Terms, intersect, resolve_filter
from hoptrace_analysis.reports.periods import DAY, HOUR
from hoptrace_analysis.reports.problems.occurrences import unchecked_runs
from hoptrace_analysis.reports.scope import Scope

IS_UNPRICED = "kind = 'model' and (cost_usd is null or is_partial)"
_RUN_COSTS = "select agent, run_id, coalesce(sum(cost_usd), 0) as usd from measured group by all"
# Each query returns (agent, value, worst run, detail), with a null agent for a run-level budget.
# `measured` holds the runs, or the turns for an agent's budget.
_QUERIES = {
    RUN_COST: f"""
        select agent, max(usd), arg_max(run_id, (usd, run_id)),
            format('the most expensive of {{:,}}', count(*))
        from ({_RUN_COSTS}) group by agent
    """,
    "median_cost": f"select agent, median(usd), null, null from ({_RUN_COSTS}) group by agent",
    MEAN_COST: """
        select agent, coalesce(sum(cost_usd), 0) / (select count(*) from scoped_runs), null, null
        from measured group by agent
    """,
    P95: """
        select agent, quantile_cont(duration_ns, 0.95) / 1e9, arg_max(run_id, duration_ns), null
        from measured group by agent
    """,
    ERROR_RATE: """
        select agent, avg(failed::int), arg_max(run_id, run_start_ns) filter (failed),
            format('{:,} of {:,}', count(*) filter (failed), count(*))
        from measured group by agent
    """,
    "size": "select agent, count(*), null, null from measured group by agent",
    "unpriced": "select agent, sum(unpriced_calls), null, null from measured group by agent",
    FINDINGS: """
        select agent, count(*), arg_max(run_id, run_start_ns), arg_max(summary, run_start_ns)
        from findings where kind = $kind group by agent
    """,
}


class Measurement(NamedTuple):
    actual: float = 0.0
    run_id: str | None = None
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class Period:
    """What is being checked, before any filter."""

    runs: Scope
    # The same without its start, since spending is timed by the calls and not by their runs.
    calls: Scope
    since_ns: int | None
    # Set when the present is checked: spending is then that of this hour and this day.
    now_ns: int | None = None
    findings: str = "true"  # SQL that is true of the findings that count.

    @property
    def first_call_ns(self) -> int:
        """When the calls begin that an hourly or a daily budget may count."""
        start_ns = self.now_ns or self.since_ns or 0
        return min(start_ns - start_ns % DAY, start_ns - HOUR)


class Selection:
    """The runs of a period that match a filter. Each figure is queried once, for all agents."""

    def __init__(self, query: Query, period: Period, run_filter: Filter) -> None:
        self.query, self.period, self.filter = query, period, run_filter
        self.runs = period.runs.filtered(run_filter)
        self.problems: pl.DataFrame | None = None  # Kept by the first budget that needs them.
        self._rows: dict[tuple[str, str], list[tuple[Any, ...]]] = {}
        self._narrowed: dict[str, Selection] = {}

    def rows(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        """Run a query that may use the parameters of the runs and of the filter."""
        if (key := (sql, repr(parameters))) not in self._rows:
            given = self.runs.parameters | parameters
            used = {name: given[name] for name in re.findall(r"\$(\w+)", sql)}
            self._rows[key] = self.query(sql, used).rows()
        return self._rows[key]

    def of_runs(self, where: str, since_ns: int | None = None) -> "Selection":
        """The same filter on other runs. `where` may use the parameters of this period."""
        if where not in self._narrowed:
            runs = Scope(where, self.period.runs.parameters)
            period = replace(self.period, runs=runs, since_ns=since_ns)
            self._narrowed[where] = Selection(self.query, period, self.filter)
        return self._narrowed[where]

    def calls_between(self, start_ns: int, end_ns: int = 2**63 - 1) -> str:
        """SQL that selects the matching runs' calls by their own times."""
        times = f"start_ns >= {start_ns} and start_ns < {end_ns}"
        return f"{self.period.calls.where} and {times} and {self.filter.condition()}"

    @cached_property
    def run_count(self) -> int:
        return int(self.get("size", None).actual)

    @cached_property
    def agents(self) -> list[str]:
        return sorted(filter(None, self._measure("size", True, None)))

    @cached_property
    def has_unchecked_runs(self) -> bool:
        """Whether any run that may count has yet to be rebuilt after an upgrade."""
        recent = self.period.calls
        recent = replace(
            recent, where=f"{recent.where} and run_start_ns >= {self.period.first_call_ns}"
        )
        return any(unchecked_runs(self.query, each) for each in (self.period.runs, recent))

    def get(self, name: str, agent: str | None, kind: str | None = None) -> Measurement:
        return self._measure(name, agent is not None, kind).get(agent, Measurement())

    def _measure(
        self, name: str, by_agent: bool, kind: str | None
    ) -> dict[str | None, Measurement]:
        where = f"where {self.runs.where}"
        columns = "*" if by_agent else "* replace (null::varchar as agent)"
        turns = f"select *, errors > 0 as failed from internal.turns {where}"
        runs = "select *, null::varchar as agent, status = 'error' as failed from scoped_runs"
        sql = f"""
            with scoped_runs as not materialized (from internal.runs {where}),
                measured as ({turns if by_agent else runs}),
                findings as (
                    select {columns} from internal.findings {where} and {self.period.findings}
                )
            {_QUERIES[name]}
        """
        rows = self.rows(sql, kind=kind) if kind else self.rows(sql)
        return {agent: Measurement(round(actual, 12), *rest) for agent, actual, *rest in rows}


class Selections:
    """Selects the runs for each of the file's filters once, within those that are being checked."""

    def __init__(self, query: Query, period: Period, requested: Terms) -> None:
        self._query, self._period, self._requested = query, period, requested
        self.used: dict[object, Selection] = {}

    def get(self, where: Terms) -> Selection | None:
        """Return None if the requested filter rules out this one, as prod rules out staging."""
        terms = intersect(self._requested, where)
        if terms is None:
            return None
        if (key := frozenset(terms.items())) not in self.used:
            run_filter = resolve_filter(self._query, terms, strict=False)
            self.used[key] = Selection(self._query, self._period, run_filter)
        return self.used[key]
