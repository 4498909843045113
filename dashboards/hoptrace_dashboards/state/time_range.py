"""The time that a view covers: `since` and `until` in its URL, as the commands take them."""

import re
import time
from dataclasses import dataclass, replace

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.periods import DAY, MINUTE, SKEW, Period, StoreStats, to_datetime
from hoptrace_analysis.reports.scope import parse_time_ns
from hoptrace_dashboards.state.url import Address

ALL = "all"
PRESETS = {"1h": "1h", "24h": "24h", "7d": "7d", "30d": "30d", ALL: "All"}
_DEFAULTS = {"7d": 7 * DAY, "30d": 30 * DAY}
_AGE = re.compile(r"(\d+)([smhdw])")
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week"}


@dataclass(frozen=True, slots=True)
class TimeRange:
    since: str
    until: str | None
    period: Period

    @property
    def length(self) -> str | None:
        """Such as "7 days", if it is the last so many."""
        age = None if self.until else _AGE.fullmatch(self.since)
        return plural(int(age[1]), _UNITS[age[2]]).removeprefix("1 ") if age else None

    @property
    def phrase(self) -> str:
        """To end a sentence with."""
        since, until = self.period.since_ns, self.period.until_ns
        if self.length:
            return f"in the last {self.length}"
        if since is None:
            return "over all time" if until is None else f"before {written(until)}"
        if until is None:
            return f"since {written(since)}"
        if since % DAY == 0 and until - since == DAY:
            return f"on {written(since)}"
        return f"from {written(since)} to {written(until)}"

    @property
    def before(self) -> str:
        return f"the {self.length or 'period'} before"

    def doubled(self, store: StoreStats) -> "TimeRange":
        """With the period before it, if the store has runs from then."""
        earlier = self.period.previous
        if earlier is None or store.first_ns >= (self.period.since_ns or 0):
            return self
        age = None if self.until else _AGE.fullmatch(self.since)
        since = f"{2 * int(age[1])}{age[2]}" if age else in_url(earlier.since_ns or 0)
        return TimeRange(since, self.until, replace(self.period, since_ns=earlier.since_ns))


def time_range(address: Address, store: StoreStats) -> TimeRange:
    """If none is asked for, the shortest usual one that has runs."""
    now = time.time_ns()
    since, until = address.get("since"), address.get("until")
    if since is None:
        fits = (name for name, age in _DEFAULTS.items() if now - store.last_past_ns < age - MINUTE)
        since = ALL if until else next(fits, ALL)
    first = None if since == ALL else parse_time_ns(since)
    period = Period(first, None if until is None else parse_time_ns(until), now)
    if period.until_ns is not None and period.until_ns < (period.since_ns or 0):
        raise HoptraceError("the time range ends before it begins; swap its two ends")
    # If every run is in the future, it may be this clock that is wrong.
    if until is None and first is not None and first < now and 0 < store.future_runs < store.runs:
        period = replace(period, horizon_ns=now + SKEW)
    return TimeRange(since, until, period)


def written(ns: int) -> str:
    when = to_datetime(ns)
    day = f"{when.day} {when:%b}" + ("" if when.year == time.gmtime().tm_year else f" {when.year}")
    return day if ns % DAY == 0 else f"{day} {when:%H:%M}"


def in_url(ns: int) -> str:
    return f"{to_datetime(ns):%Y-%m-%d}" if ns % DAY == 0 else f"{to_datetime(ns):%Y-%m-%dT%H:%M}"
