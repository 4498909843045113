"""A page's time range: `since`, `until` and `tz` in its URL, in the form that commands accept."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, timedelta, tzinfo

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.periods import DAY, MAX_CLOCK_SKEW_NS, MINUTE, Period, StoreStats
from hoptrace_analysis.reports.scope import parse_time_ns
from hoptrace_analysis.reports.time_zones import parse_zone, starts_day, to_datetime, to_ns
from hoptrace_dashboards.state.url import Address

ALL = "all"
# Each preset's `since` and `until`, by its label.
PRESETS: dict[str, tuple[str, str | None]] = {
    **{age: (age, None) for age in ("1h", "24h", "7d", "30d")},
    "This month": ("this-month", None),
    "Last month": ("last-month", "this-month"),
    "All": (ALL, None),
}
# The fields of the form for a range. `through` is the last day, which the range includes.
FORM_FIELDS = ("since", "since_time", "through", "through_time")
_DEFAULTS = {"7d": 7 * DAY, "30d": 30 * DAY}
_AGE = re.compile(r"(\d+)([smhdw])")
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week"}


@dataclass(frozen=True, slots=True)
class TimeRange:
    since: str
    until: str | None
    period: Period
    is_valid: bool = True  # If not, it has only the parts of the URL that could be read.

    @property
    def zone(self) -> tzinfo:
        return self.period.zone

    @property
    def length_text(self) -> str | None:
        """The length of a range such as "the last 7 days", in words. None for any other range."""
        age = None if self.until else _AGE.fullmatch(self.since)
        return plural(int(age[1]), _UNITS[age[2]]).removeprefix("1 ") if age else None

    @property
    def phrase(self) -> str:
        """The range as the end of a sentence, such as "in the last 7 days"."""
        return f"in the last {self.length_text}" if self.length_text else describe(self.period)

    @property
    def previous_phrase(self) -> str:
        if months := self.period.months:
            previous = self.period.previous
            is_part = previous is not None and previous.until_ns != self.period.since_ns
            length = plural(months, "month").removeprefix("1 ")
            return f"{'the same part of ' if is_part else ''}the {length} before"
        return f"the {self.length_text or 'period'} before"

    def with_previous_period(self, store: StoreStats) -> "TimeRange":
        """Extend the range over the previous period, if the store has runs from then."""
        earlier = self.period.previous
        if earlier is None or store.first_ns >= (self.period.since_ns or 0):
            return self
        age = None if self.until else _AGE.fullmatch(self.since)
        start = format_url_time(earlier.since_ns or 0, self.zone)
        since = f"{2 * int(age[1])}{age[2]}" if age else start
        return TimeRange(since, self.until, replace(self.period, since_ns=earlier.since_ns))


def parse_time_range(address: Address, store: StoreStats) -> TimeRange:
    """Read the range from the URL. The default is the shortest usual range that has runs."""
    now, zone = time.time_ns(), parse_zone(address.get("tz"))
    since, until = address.get("since"), address.get("until")
    if since is None:
        with_runs = (
            name for name, age in _DEFAULTS.items() if now - store.last_past_ns < age - MINUTE
        )
        since = ALL if until or _lists_one_history(address) else next(with_runs, ALL)
    since_ns = None if since == ALL else parse_time_ns(since, zone)
    period = Period(since_ns, None if until is None else parse_time_ns(until, zone), now, zone=zone)
    if period.until_ns is not None and period.until_ns < (period.since_ns or 0):
        raise HoptraceError("the time range ends before it begins; swap its two ends")
    includes_future = until is None and since_ns is not None and since_ns < now
    # If every run is in the future, this machine's clock may be the wrong one.
    if includes_future and 0 < store.future_runs < store.runs:
        period = replace(period, horizon_ns=now + MAX_CLOCK_SKEW_NS)
    return TimeRange(since, until, period)


def _lists_one_history(address: Address) -> bool:
    """Whether the page lists a user's or a session's runs, of which none should be missing."""
    keys = {term.partition("=")[0].strip() for term in address.where}
    keys.update(filter(address.get, address.parameters))
    return address.page in ("runs", "runs.csv") and not keys.isdisjoint(("user", "session"))


def salvage_time_range(address: Address, store: StoreStats) -> TimeRange:
    """Read as much of the range as is valid, so that an error page can offer to change it."""
    with suppress(HoptraceError):
        return parse_time_range(address, store)
    zone: tzinfo = UTC
    with suppress(HoptraceError):
        zone = parse_zone(address.get("tz"))
    ends: dict[str, int] = {}
    for name in ("since", "until"):
        with suppress(HoptraceError):
            ends[name] = parse_time_ns(address.get(name) or "", zone)
    period = Period(ends.get("since"), ends.get("until"), time.time_ns(), zone=zone)
    return TimeRange(address.get("since") or ALL, address.get("until"), period, False)


def with_form_applied(address: Address) -> Address:
    """Replace the fields of a form for a range by the parameters that they mean."""
    parameters = dict(address.parameters)

    def take(prefix: str) -> tuple[str | None, str | None]:
        return _form_range(*(parameters.pop(prefix + name, None) for name in FORM_FIELDS))

    if any(map(address.get, FORM_FIELDS[1:])):
        ends = zip(("since", "until"), take(""), strict=True)
        parameters |= {name: end for name, end in ends if end}
    for cohort in ("before", "after"):
        if address.get(f"{cohort}_since"):
            parameters[cohort] = "..".join(_in_utc(end, address) for end in take(f"{cohort}_"))
    return Address(address.page, parameters)


def _in_utc(text: str | None, address: Address) -> str:
    """Compare's periods are in UTC. Text that is not a time is left for its page to explain."""
    with suppress(HoptraceError):
        return format_url_time(parse_time_ns(text or "", parse_zone(address.get("tz"))))
    return text or ""


def _form_range(
    first_day: str | None, start: str | None, last_day: str | None, end: str | None
) -> tuple[str | None, str | None]:
    """Join each day with its time. A last day that has no time is included to its end."""
    since = f"{first_day}T{start}" if first_day and start else first_day
    if last_day and end:
        return since, f"{last_day}T{end}"
    with suppress(ValueError, OverflowError):
        return since, str(date.fromisoformat(last_day or "") + timedelta(1))
    return since, last_day


def describe(period: Period) -> str:
    """A period as the end of a sentence. A last day that is given without a time is included."""
    since, until, zone = period.since_ns, period.until_ns, period.zone
    if since is None:
        return "over all time" if until is None else f"before {format_time(until, zone)}"
    if until is None:
        return f"since {format_time(since, zone)}"
    start, end = format_time(since, zone), format_end(until, zone)
    is_one_day = start == end and starts_day(since, zone)
    return f"on {start}" if is_one_day else f"from {start} to {end}"


def period_label(since_ns: int | None, until_ns: int | None, zone: tzinfo) -> str:
    """A period as a label, such as "1 Nov to 30 Nov". One of a few minutes has its seconds."""
    if since_ns and until_ns and until_ns - since_ns < 10 * MINUTE:
        start, end = to_datetime(since_ns, zone), to_datetime(until_ns, zone)
        return f"{format_day(start)} {start:%H:%M:%S} to {end:%H:%M:%S}"
    text = describe(Period(since_ns, until_ns, 0, zone=zone))
    return text.removeprefix("from ").removeprefix("on ")


def format_day(day: date) -> str:
    return f"{day.day} {day:%b}" + ("" if day.year == time.gmtime().tm_year else f" {day.year}")


def format_time(ns: int, zone: tzinfo = UTC) -> str:
    when = to_datetime(ns, zone)
    return format_day(when) if starts_day(ns, zone) else f"{format_day(when)} {when:%H:%M}"


def format_end(ns: int, zone: tzinfo) -> str:
    """The end of a range: its last day if it ends at midnight, and otherwise the time."""
    is_midnight = starts_day(ns, zone)
    return format_day(to_datetime(ns - 1, zone)) if is_midnight else format_time(ns, zone)


def format_url_time(ns: int, zone: tzinfo = UTC) -> str:
    when = to_datetime(ns, zone)
    if starts_day(ns, zone):
        return f"{when:%Y-%m-%d}"
    # When the clocks go back, only its offset tells the second 02:30 from the first.
    is_repeated = to_ns(when.replace(fold=0), zone) != to_ns(when, zone)
    return (when if is_repeated else when.replace(tzinfo=None)).isoformat(timespec="minutes")
