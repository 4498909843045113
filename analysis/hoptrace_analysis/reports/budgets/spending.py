"""Checks the budgets on what is spent in an hour or a day. A call counts when it starts."""

from statistics import median
from typing import NamedTuple

from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.budgets.budget_file import DAILY, HOURLY, Multiple
from hoptrace_analysis.reports.budgets.figures import HISTORY_DAYS
from hoptrace_analysis.reports.budgets.result import Result
from hoptrace_analysis.reports.budgets.selection import IS_UNPRICED, Selection
from hoptrace_analysis.reports.periods import DAY, HOUR, MAX_CLOCK_SKEW_NS, SECOND_NS, to_datetime

_WIDTHS = {HOURLY: HOUR, DAILY: DAY}
_UNITS = {HOURLY: "hour", DAILY: "day"}
_MIN_HISTORY = {HOURLY: 6, DAILY: 3}
_USD = "coalesce(sum(cost_usd), 0)"


class _Spend(NamedTuple):
    """What was spent in the hour or the day from `start_ns`."""

    start_ns: int
    usd: float


class _Usual(NamedTuple):
    usd: float
    unpriced_calls: int


def check_spending(
    selection: Selection, name: str, agent: str | None, limit: float | Multiple, unpriced_ok: bool
) -> Result:
    period, width = selection.period, _WIDTHS[name]
    start_ns = period.now_ns or period.since_ns or 0
    start_ns -= start_ns % DAY if name == DAILY else HOUR
    end_ns = period.now_ns + MAX_CLOCK_SKEW_NS if period.now_ns else 2**63 - 1
    calls = f"internal.calls where {selection.calls_between(start_ns, end_ns)}"
    spends = _spends(selection, name, agent, calls, start_ns)
    if isinstance(limit, Multiple):
        result, spend = _compare_with_usual(selection, name, agent, spends, limit, unpriced_ok)
    else:
        spend = max(spends, key=lambda each: (each.usd, each.start_ns))
        result = Result(name, agent, limit, spend.usd, detail=_describe(selection, name, spend))
    result.interval_ns = spend.start_ns, end_ns if period.now_ns else spend.start_ns + width
    sql = f"select {_owner(agent)}, count(*) from {calls} and {IS_UNPRICED} group by 1"
    result.account_for_unpriced(dict(selection.rows(sql)).get(agent, 0), unpriced_ok)
    return result


def _owner(agent: str | None) -> str:
    return "null::varchar" if agent is None else "agent"


def _spends(
    selection: Selection, name: str, agent: str | None, calls: str, start_ns: int
) -> list[_Spend]:
    """Each day's spend, or the most expensive 60 minutes that end in each hour, in order."""
    owner = _owner(agent)
    if selection.period.now_ns:
        sql = f"select {owner}, {start_ns}, {_USD} from {calls} group by 1"
    elif name == DAILY:
        sql = f"select {owner}, start_ns // {DAY} * {DAY}, {_USD} from {calls} group by 1, 2"
    else:
        sql = f"""
            select owner, (arg_max(second, (round(usd, 9), -second)) - 3599) * {SECOND_NS}, max(usd)
            from (
                select owner, second, sum(usd) over (
                    partition by owner order by second range between 3599 preceding and current row
                ) as usd
                from (
                    select {owner} as owner, start_ns // {SECOND_NS} as second, {_USD} as usd
                    from {calls} group by 1, 2
                )
            ) where second >= {(start_ns + HOUR) // SECOND_NS} group by owner, second // 3600
        """
    rows = selection.rows(sql)
    spends = [_Spend(at_ns, round(usd, 12)) for each, at_ns, usd in rows if each == agent]
    return sorted(spends) or [_Spend(start_ns, 0.0)]


def _describe(selection: Selection, name: str, spend: _Spend) -> str | None:
    if selection.period.now_ns or not spend.usd:
        return None
    if name == DAILY:
        return f"on {to_datetime(spend.start_ns):%Y-%m-%d}"
    return f"in the hour to {to_datetime(spend.start_ns + HOUR - 1):%Y-%m-%d %H:%M} UTC"


def _compare_with_usual(
    selection: Selection,
    name: str,
    agent: str | None,
    spends: list[_Spend],
    multiple: Multiple,
    unpriced_ok: bool,
) -> tuple[Result, _Spend]:
    """Compare each hour or day with the week before it, and return the furthest above that."""
    history = _history(selection, name, agent)
    judged = [(spend, usual) for spend in spends if (usual := _usual(name, history, spend))]
    over = [(s, u) for s, u in judged if s.usd > round(u.usd * multiple.factor, 12)]
    if not over and (not judged or judged[-1][0] != spends[-1]):
        needed = plural(_MIN_HISTORY[name], _UNITS[name])
        why = f"too little history: it needs {needed} with a cost in the {HISTORY_DAYS} days before"
        return Result(name, agent, None, spends[-1].usd, detail=why), spends[-1]
    certain = [(s, u) for s, u in over if unpriced_ok or not u.unpriced_calls]
    spend, usual = max(certain or judged, key=lambda pair: pair[0].usd / pair[1].usd)
    detail = _describe(selection, name, spend)
    if skipped := len(spends) - len(judged):
        detail = f"{detail or 'so far'}; {plural(skipped, _UNITS[name])} had too little history"
    result = Result(name, agent, None, spend.usd, detail=detail)
    result.compare_with_usual(multiple, usual.usd, 0 if unpriced_ok else usual.unpriced_calls)
    return result, spend


def _history(selection: Selection, name: str, agent: str | None) -> dict[int, _Usual]:
    """What all the matching runs spent in each UTC hour or day, by its number."""
    start_ns = selection.period.first_call_ns // DAY * DAY - HISTORY_DAYS * DAY
    rows = selection.rows(f"""
        select {_owner(agent)}, start_ns // {_WIDTHS[name]}, {_USD}, count(*) filter ({IS_UNPRICED})
        from internal.calls where start_ns >= {start_ns} and {selection.filter.condition()}
        group by 1, 2
    """)
    return {number: _Usual(*rest) for each, number, *rest in rows if each == agent}


def _usual(name: str, history: dict[int, _Usual], spend: _Spend) -> _Usual | None:
    width = _WIDTHS[name]
    first = spend.start_ns // width
    past = {
        n: history[n] for n in range(first - HISTORY_DAYS * DAY // width, first) if n in history
    }
    costs = {n: each.usd for n, each in past.items() if each.usd}
    if len(costs) < _MIN_HISTORY[name]:
        return None
    usd = median(costs.values())
    if name == HOURLY:
        # A time of day that is always busy is compared with itself. 60 minutes span two hours.
        for hour in {first, (spend.start_ns + HOUR - 1) // HOUR}:
            same_hour = [each for n, each in costs.items() if (hour - n) % 24 == 0]
            if len(same_hour) >= _MIN_HISTORY[DAILY]:
                usd = max(usd, median(same_hour))
    unpriced_calls = sum(each.unpriced_calls for each in past.values())
    return _Usual(round(usd, 12), unpriced_calls) if round(usd, 12) else None
