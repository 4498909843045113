"""When each problem was first and last seen, and so whether it is new, back, or has stopped.

History reaches back before the report's period. Of the filter, only the environment and the service
narrow it: a problem can be new to production, but is not new because one user first met it today.
"""

import time
from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.filters import Filter
from hoptrace_analysis.reports.periods import DAY, HOUR, MAX_CLOCK_SKEW_NS
from hoptrace_analysis.reports.scope import Scope

_DEPLOYMENT_KEYS = ("environment", "service")
_RECENT_NS = 7 * DAY
_MIN_SILENCE_NS = DAY
_LONG_SILENCE_NS = 7 * DAY
# At a steady rate, this many occurrences all fail to come less than once in a hundred times.
_MISSED_OCCURRENCES = 5


class History(NamedTuple):
    first_ns: int
    last_ns: int
    first_version: str | None
    state: str | None  # Unknown while the store rebuilds older runs.


class _Day(NamedTuple):
    """A problem's occurrences on one day. A silence is a day or longer, so none lies within it."""

    first_ns: int
    last_ns: int
    runs: int


class _Traffic:
    """How many runs there were in each hour. A problem is not quiet just because nothing ran."""

    def __init__(self, query: Query, scope: Scope) -> None:
        hours = query(
            f"""
            select run_start_ns // {HOUR} as hour, count(*) as runs, max(run_start_ns) as last_ns
            from internal.runs where {scope.of_runs} group by hour order by hour
            """,
            scope.parameters,
        )
        self._hours = hours["hour"].to_list()
        self._runs_before = [0, *accumulate(hours["runs"])]
        horizon_ns = time.time_ns() + MAX_CLOCK_SKEW_NS
        self.last_ns: int = max((ns for ns in hours["last_ns"] if ns < horizon_ns), default=0)

    def runs(self, first_hour: int, last_hour: int) -> int:
        start, end = (bisect_left(self._hours, hour) for hour in (first_hour, last_hour + 1))
        return max(self._runs_before[end] - self._runs_before[start], 0)


def histories(query: Query, scope: Scope, counted: str, ids: list[str]) -> dict[str, History]:
    """The history of each problem, as it stood at the last run before the period's end."""
    past = _past(scope)
    traffic = _Traffic(query, past)
    rows = query(
        f"""
        select problem_id, arg_min_null(version, first_ns), list([first_ns, last_ns, runs])
        from (
            select problem_id, min(run_start_ns) as first_ns, max(run_start_ns) as last_ns,
                count(distinct run_id) as runs,
                arg_min_null(problem_version, (run_start_ns, run_id)) as version
            from internal.findings
            where {past.where} and {counted} and problem_id in (select unnest($ids::varchar[]))
            group by problem_id, run_start_ns // {DAY}
        ) group by problem_id
        """,
        past.parameters | {"ids": ids},
    )
    recent_ns = max(scope.parameters.get("since", 0), traffic.last_ns - _RECENT_NS)
    # After an upgrade, a run that has yet to be rebuilt may have had any of the problems.
    outdated = f"from internal.outdated where cause = 'upgrade' and {past.where} limit 1"
    is_complete = query(outdated, past.parameters).is_empty()
    found = {}
    for problem_id, version, values in rows.iter_rows():
        days = sorted(map(_Day._make, values))
        state = _state(days, traffic, recent_ns) if is_complete else None
        found[problem_id] = History(days[0].first_ns, days[-1].last_ns, version, state)
    return found


def _past(scope: Scope) -> Scope:
    until_ns = scope.parameters.get("until")
    period = Scope("true" if until_ns is None else f"run_start_ns < {until_ns}", {})
    terms = tuple(term for term in scope.filter.terms if term[0] in _DEPLOYMENT_KEYS)
    return period.filtered(
        Filter(terms, join_key=scope.filter.join_key, matches_most=scope.filter.matches_most)
    )


def _state(days: list[_Day], traffic: _Traffic, recent_ns: int) -> str:
    """Replay the days. Each silence is judged by the rate since the silence before it."""
    began_ns, occurrences = days[0].first_ns, 0
    next_times = [*(day.first_ns for day in days[1:]), traffic.last_ns]
    for day, next_ns in zip(days, next_times, strict=True):
        occurrences += day.runs
        if (silence_ns := next_ns - day.last_ns) < _MIN_SILENCE_NS:
            continue
        last_hour = day.last_ns // HOUR
        rate = (occurrences - 1) / max(traffic.runs(began_ns // HOUR, last_hour), 1)
        is_last = day is days[-1]
        missed = rate * traffic.runs(last_hour + 1, next_ns // HOUR - (not is_last))
        is_long = silence_ns >= max(_LONG_SILENCE_NS, day.last_ns - began_ns)
        if is_long or missed >= _MISSED_OCCURRENCES:
            if is_last:
                return "quiet"
            began_ns, occurrences = next_ns, 0
    if began_ns < recent_ns:
        return "ongoing"
    return "new" if began_ns == days[0].first_ns else "returned"
