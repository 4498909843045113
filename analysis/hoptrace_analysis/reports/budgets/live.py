"""Checks budgets against the present, as a collector does: over a window that ends now."""

from collections.abc import Collection, Iterator
from datetime import timedelta

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.budgets.budget_file import (
    ERROR_RATE,
    EVERY_AGENT,
    MEAN_COST,
    P95,
    SPENDING,
    Budgets,
    Table,
)
from hoptrace_analysis.reports.budgets.check import ABSENT, check_limits, tables
from hoptrace_analysis.reports.budgets.figures import check_figure
from hoptrace_analysis.reports.budgets.result import BREACHED, OK, Result
from hoptrace_analysis.reports.budgets.selection import Period, Selection, Selections
from hoptrace_analysis.reports.periods import HOUR, MAX_CLOCK_SKEW_NS, SECOND_NS
from hoptrace_analysis.reports.problems import occurrences
from hoptrace_analysis.reports.scope import Scope, parse_age

_AVERAGES = (MEAN_COST, P95, ERROR_RATE)


def window_ns(budgets: Budgets) -> int:
    """How far back the runs are checked: the file's `since`, or an hour."""
    if budgets.since is None:
        return HOUR
    age = parse_age(budgets.since) if isinstance(budgets.since, str) else budgets.since
    if not isinstance(age, timedelta) or age < timedelta(seconds=1):
        raise HoptraceError(
            f"{budgets.location}: since is {budgets.since}, but a collector checks the latest "
            'runs; give an age, such as "1h"'
        )
    return int(age.total_seconds() * SECOND_NS)


def check_now(
    query: Query, budgets: Budgets, now_ns: int, also_agents: Collection[str] = ()
) -> Iterator[tuple[Result, Selection]]:
    """Yield each budget's result, with the selection that `causes.explain` needs.

    `*` stands for the agents that ran lately, and for `also_agents`.
    """
    selections = Selections(query, _period(query, now_ns - window_ns(budgets), now_ns), {})

    def agents_of(selection: Selection) -> list[str]:
        calls = selection.calls_between(selection.period.first_call_ns)
        spenders = selection.rows(f"select distinct agent from internal.calls where {calls}")
        return sorted({*selection.agents, *also_agents, *(agent for (agent,) in spenders)})

    for section in budgets.sections:
        for agent, table in tables(section, selections, agents_of):
            if agent == EVERY_AGENT or not table.limits:
                continue
            if selection := selections.get(table.where):
                for result in check_limits(table.limits, agent, selection, budgets.allow_unpriced):
                    _require_evidence(result, selection, table, budgets)
                    yield result, selection


def _period(query: Query, since_ns: int, now_ns: int) -> Period:
    """The runs that were active in the window, so that a long run is checked when it ends."""
    since_ns = max(since_ns, 1)
    is_active = f"run_start_ns + duration_ns >= {since_ns}"
    is_past = f"run_start_ns < {now_ns + MAX_CLOCK_SKEW_NS}"
    sql = f"select min(run_start_ns) from internal.runs where {is_active}"
    first_ns = min(query(sql, {}).item() or since_ns, since_ns)
    where = f"run_start_ns >= $since and {is_past}"
    if first_ns < since_ns:
        long_runs = f"internal.runs where {where} and run_start_ns < {since_ns} and {is_active}"
        where += f" and (run_start_ns >= {since_ns} or run_id in (select run_id from {long_runs}))"
    runs = Scope(where, {"since": first_ns})
    return Period(runs, Scope("true", {}), since_ns, now_ns, occurrences.counted())


def _require_evidence(result: Result, selection: Selection, table: Table, budgets: Budgets) -> None:
    """Make a result unknown if it rests on too few runs. Silence is not a recovery."""
    name, agent = result.budget, result.agent
    if result.status != OK and not (result.status == BREACHED and name in _AVERAGES):
        return
    if selection.filter.warnings and not selection.run_count and not result.actual:
        result.set_unknown("; ".join(selection.filter.warnings))
    elif name in SPENDING:
        return
    elif selection.run_count < max(budgets.min_runs, name in _AVERAGES):
        result.set_unknown(f"{'too few' if selection.run_count else 'no'} runs to check")
    elif agent not in (None, *selection.agents) and (budgets.min_runs or name in _AVERAGES):
        result.set_unknown(ABSENT)
    elif name in _AVERAGES and result.status == OK:
        # A run in progress has yet to fail or to spend, so it must not bring an average down.
        finished = _finished(selection)
        again = check_figure(finished, name, agent, table.limits[name], budgets.allow_unpriced)
        if again.status != OK or not finished.get("size", agent).actual:
            result.set_unknown("it depends on runs that are still in progress")


def _finished(selection: Selection) -> Selection:
    period = selection.period
    in_progress = f"""
        select run_id from internal.runs where {period.runs.where} and status = 'incomplete'
            and run_start_ns + duration_ns >= {(period.now_ns or 0) - occurrences.SETTLE_NS}
    """
    if not selection.rows(f"{in_progress} limit 1"):
        return selection
    where = f"{period.runs.where} and run_id not in ({in_progress})"
    return selection.of_runs(where, period.since_ns)
