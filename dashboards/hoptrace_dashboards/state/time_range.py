"""The time range of a page: `since` and `until` in its URL, in the form that commands accept."""

import re
import time
from dataclasses import dataclass, replace

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.periods import (
    DAY,
    MAX_CLOCK_SKEW_NS,
    MINUTE,
    Period,
    StoreStats,
    to_datetime,
)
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
    def length_text(self) -> str | None:
        """The length of a range such as "the last 7 days", in words. None for any other range."""
        age = None if self.until else _AGE.fullmatch(self.since)
        return plural(int(age[1]), _UNITS[age[2]]).removeprefix("1 ") if age else None

    @property
    def phrase(self) -> str:
        """The range as the end of a sentence, such as "in the last 7 days"."""
        since, until = self.period.since_ns, self.period.until_ns
        if self.length_text:
            return f"in the last {self.length_text}"
        if since is None:
            return "over all time" if until is None else f"before {format_time(until)}"
        if until is None:
            return f"since {format_time(since)}"
        if since % DAY == 0 and until - since == DAY:
            return f"on {format_time(since)}"
        return f"from {format_time(since)} to {format_time(until)}"

    @property
    def previous_phrase(self) -> str:
        return f"the {self.length_text or 'period'} before"

    def with_previous_period(self, store: StoreStats) -> "TimeRange":
        """Extend the range over the previous period, if the store has runs from then."""
        earlier = self.period.previous
        if earlier is None or store.first_ns >= (self.period.since_ns or 0):
            return self
        age = None if self.until else _AGE.fullmatch(self.since)
        since = f"{2 * int(age[1])}{age[2]}" if age else format_url_time(earlier.since_ns or 0)
        return TimeRange(since, self.until, replace(self.period, since_ns=earlier.since_ns))


def parse_time_range(address: Address, store: StoreStats) -> TimeRange:
    """Read the range from the URL. The default is the shortest usual range that has runs."""
    now = time.time_ns()
    since, until = address.get("since"), address.get("until")
    if since is None:
        with_runs = (
            name for name, age in _DEFAULTS.items() if now - store.last_past_ns < age - MINUTE
        )
        since = ALL if until else next(with_runs, ALL)
    since_ns = None if since == ALL else parse_time_ns(since)
    period = Period(since_ns, None if until is None else parse_time_ns(until), now)
    if period.until_ns is not None and period.until_ns < (period.since_ns or 0):
        raise HoptraceError("the time range ends before it begins; swap its two ends")
    includes_future = until is None and since_ns is not None and since_ns < now
    # If every run is in the future, this machine's clock may be the wrong one.
    if includes_future and 0 < store.future_runs < store.runs:
        period = replace(period, horizon_ns=now + MAX_CLOCK_SKEW_NS)
    return TimeRange(since, until, period)


def format_time(ns: int) -> str:
    when = to_datetime(ns)
    day = f"{when.day} {when:%b}" + ("" if when.year == time.gmtime().tm_year else f" {when.year}")
    return day if ns % DAY == 0 else f"{day} {when:%H:%M}"


def format_url_time(ns: int) -> str:
    return f"{to_datetime(ns):%Y-%m-%d}" if ns % DAY == 0 else f"{to_datetime(ns):%Y-%m-%dT%H:%M}"
