"""Time zones, and calendar arithmetic that follows their daylight saving.

An instant is in nanoseconds since the epoch. A local time is a `datetime` without a zone: what
the zone's clocks show.
"""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import truncate

ZoneSpec = str | tzinfo | None
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_DAY_S = 86_400


@cache
def zone_names() -> dict[str, str]:
    """The IANA names, by their lower-case spelling."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


def parse_zone(zone: ZoneSpec) -> tzinfo:
    """Look up a name such as `Europe/Berlin`. The default is UTC."""
    if isinstance(zone, tzinfo):
        return zone
    if zone is None or (wanted := str(zone).strip().lower()) == "utc":
        return UTC
    if wanted in zone_names():
        return ZoneInfo(zone_names()[wanted])
    spellings = {key.rpartition("/")[2]: name for key, name in zone_names().items()} | zone_names()
    close = get_close_matches(wanted[:80], spellings, 1, 0.8)
    fix = f"did you mean {spellings[close[0]]!r}?" if close else "give a name such as Europe/Berlin"
    raise HoptraceError(f"{truncate(str(zone), 80)!r} is not a time zone; {fix}")


def to_datetime(ns: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH.replace(tzinfo=UTC) + ns // 1000 * _MICROSECOND).astimezone(zone)


def to_local(ns: int, zone: tzinfo) -> datetime:
    return to_datetime(ns, zone).replace(tzinfo=None)


def to_ns(moment: datetime, zone: tzinfo) -> int:
    """The instant of a time, which is local unless it has a zone of its own."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    ns = (aware - _EPOCH.replace(tzinfo=UTC)) // _MICROSECOND * 1000
    return max(min(ns, 2**63 - 1), 0)


def midnight(ns: int, zone: tzinfo) -> datetime:
    """The local time at which an instant's day begins."""
    return datetime.combine(to_local(ns, zone).date(), datetime.min.time())


def starts_day(ns: int, zone: tzinfo) -> bool:
    """Whether a day begins at this instant. Where the clocks skip midnight, that is at 01:00."""
    return to_ns(midnight(ns, zone), zone) == ns


def starts_month(ns: int, zone: tzinfo) -> bool:
    return to_local(ns, zone).day == 1 and starts_day(ns, zone)


def month_start(local: datetime, months_later: int = 0) -> datetime:
    year, month = divmod(local.year * 12 + local.month - 1 + months_later, 12)
    return datetime(year, month + 1, 1)


def local_time_sql(column: str, zone: tzinfo, first_ns: int, last_ns: int) -> str:
    """SQL for the local time of a column of instants, which all lie between the two given.

    It lists the zone's offsets in that range, which is much faster than a conversion for each row.
    """

    def offset_us(second: int) -> int:
        return (to_datetime(second * 10**9, zone).utcoffset() or timedelta()) // _MICROSECOND

    changes_ns: list[int] = []
    offsets = [offset_us(first_ns // 10**9)]
    for day in range(first_ns // 10**9, last_ns // 10**9, _DAY_S):
        if offset_us(day + _DAY_S) != offsets[-1]:
            seconds = range(day, day + _DAY_S + 1)
            change = day + bisect_left(seconds, True, key=lambda s: offset_us(s) != offsets[-1])
            changes_ns.append(change * 10**9)
            offsets.append(offset_us(change))
    return f"make_timestamp({column} // 1000 + {lookup_sql(column, changes_ns, offsets)})"


def lookup_sql(column: str, edges: Sequence[int], values: Sequence[int]) -> str:
    """A binary search in SQL: the first value below the first edge, and the next from each edge."""
    if not edges:
        return f"({values[0]})"
    n = len(edges) // 2
    below = lookup_sql(column, edges[:n], values[: n + 1])
    above = lookup_sql(column, edges[n + 1 :], values[n + 1 :])
    return f"if({column} < {edges[n]}, {below}, {above})"
