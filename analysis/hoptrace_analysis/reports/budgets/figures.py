"""Checks the budgets on the runs' own figures: their cost, duration and failures."""

import time

from hoptrace_analysis.reports.budgets.budget_file import COSTS, ERROR_RATE, RUN_COST, Multiple
from hoptrace_analysis.reports.budgets.result import Result
from hoptrace_analysis.reports.budgets.selection import Selection
from hoptrace_analysis.reports.periods import DAY, MAX_CLOCK_SKEW_NS

HISTORY_DAYS = 7
_MIN_HISTORY = 20


def check_figure(
    selection: Selection, name: str, agent: str | None, limit: float | Multiple, unpriced_ok: bool
) -> Result:
    if isinstance(limit, Multiple):
        selection = with_start(selection)
    number = None if isinstance(limit, Multiple) else limit
    result = Result(name, agent, number, *selection.get(name, agent))
    if isinstance(limit, Multiple):
        _compare_with_usual(result, selection, limit, unpriced_ok)
    if name in COSTS:
        result.account_for_unpriced(int(selection.get("unpriced", agent).actual), unpriced_ok)
    return result


def with_start(selection: Selection) -> Selection:
    """Only a period with a start has a past. One without is cut to its last 24 hours of runs."""
    if selection.period.since_ns is not None:
        return selection
    if "start" in selection.runs.parameters:  # One run is being checked.
        return selection.of_runs(selection.period.runs.where, selection.runs.parameters["start"])
    horizon_ns = (time.time_ns() + MAX_CLOCK_SKEW_NS) // MAX_CLOCK_SKEW_NS * MAX_CLOCK_SKEW_NS
    [(last_ns,)] = selection.rows(f"""
        select coalesce(max(run_start_ns) filter (run_start_ns < {horizon_ns}), min(run_start_ns))
        from internal.runs where {selection.runs.where}
    """)
    since_ns = (last_ns or 0) - DAY + 1
    where = f"{selection.period.runs.where} and run_start_ns >= {since_ns}"
    return selection.of_runs(where, since_ns)


def _compare_with_usual(
    result: Result, selection: Selection, multiple: Multiple, unpriced_ok: bool
) -> None:
    name, agent, since_ns = result.budget, result.agent, selection.period.since_ns or 0
    history = selection.of_runs(
        f"run_start_ns >= {since_ns - HISTORY_DAYS * DAY} and run_start_ns < {since_ns}"
    )
    if (size := int(history.get("size", agent).actual)) < _MIN_HISTORY:
        needed = f"{_MIN_HISTORY} {'turns' if agent else 'runs'}"
        result.set_unknown(
            f"too little history: {size} of the {needed} needed in the {HISTORY_DAYS} days before"
        )
        return
    usual = history.get("median_cost" if name == RUN_COST else name, agent).actual
    if name == ERROR_RATE:
        usual = max(usual, 1 / size)  # No failure in so many runs does not show a rate of zero.
    if not usual:
        result.set_unknown("the usual figure is zero or unknown")
        return
    counts_unpriced = name in COSTS and not unpriced_ok
    unpriced = int(history.get("unpriced", agent).actual) if counts_unpriced else 0
    result.compare_with_usual(multiple, usual, unpriced)
