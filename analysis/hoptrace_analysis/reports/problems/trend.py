"""Whether each problem affects a larger or a smaller share of the runs than it did."""

import math
import time

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import Period
from hoptrace_analysis.reports.scope import Scope

_CLEAR_Z = 2.58  # Chance gives a larger difference once in a hundred times.
_MIN_RUNS = 10


def trends(query: Query, scope: Scope, counted: str) -> dict[str, str]:
    """Compare the period with the one before or, if that has too few runs, its two halves.

    The result is empty if there are too few runs for either.
    """
    since_ns, until_ns = scope.parameters.get("since"), scope.parameters.get("until")
    if "run" in scope.parameters:
        return {}
    previous = Period(since_ns, until_ns, time.time_ns()).previous
    if since_ns is not None and previous:
        both = Period(previous.since_ns, until_ns, previous.now_ns).scope.filtered(scope.filter)
        if found := _compare(query, both, since_ns, counted):
            return found
    middle = f"select quantile_disc(run_start_ns, 0.5) from internal.runs where {scope.of_runs}"
    return _compare(query, scope, query(middle, scope.parameters).item() + 1, counted)


def _compare(query: Query, scope: Scope, split_ns: int, counted: str) -> dict[str, str]:
    sides = f"count(*) filter (run_start_ns < {split_ns}), count(*)"
    runs = query(f"select {sides} from internal.runs where {scope.of_runs}", scope.parameters)
    runs_before, all_runs = runs.row(0)
    if min(runs_before, all_runs - runs_before) < _MIN_RUNS:
        return {}
    affected = query(
        f"""
        select problem_id, {sides} from (
            select distinct problem_id, run_id, run_start_ns from internal.findings
            where {scope.where} and {counted}
        ) group by problem_id
        """,
        scope.parameters,
    )
    return {
        problem_id: _direction(before, runs_before, total - before, all_runs - runs_before)
        for problem_id, before, total in affected.iter_rows()
    }


def _direction(before: int, runs_before: int, after: int, runs_after: int) -> str:
    """A test of two proportions."""
    pooled = (before + after) / (runs_before + runs_after)
    error = math.sqrt(pooled * (1 - pooled) * (1 / runs_before + 1 / runs_after))
    change = after / runs_after - before / runs_before
    if abs(change) <= _CLEAR_Z * error:
        return "steady"
    return "rising" if change > 0 else "falling"
