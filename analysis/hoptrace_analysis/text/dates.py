"""Finds dates and times of day. A part that the text leaves out, such as the year, is None."""

import re
from collections.abc import Iterator
from functools import cache

from hoptrace_analysis.text import locales

Moment = tuple[int | None, ...]  # Year, month and day, or hour and minute.
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_MONTH = r"(?:1[0-2]|0?[1-9])"
_YEAR = r"(?:1[5-9]|20)\d\d"
_ORDINAL = r"(?:st|nd|rd|th|er|º|\.)?"
_SHORT_DATE = re.compile(rf"(?<![\w/.])({_DAY})/({_DAY})(?![\w/])")
_COMPACT_DATE = re.compile(r"(?P<year>20\d\d)(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)(?!\d)")
_MERIDIEM = r"\s?(?:[ap]\.?m|in the (?:morning|afternoon|evening))\b"


def find_moments(text: str) -> Iterator[tuple[str, int, int, tuple[Moment, ...]]]:
    """Yield "date" or "time", where it starts and ends, and each thing that it may mean."""
    for match in _pattern().finditer(text):
        fields = {name.rstrip("_"): part for name, part in match.groupdict().items() if part}
        kind, readings = ("time", _times(fields)) if "hour" in fields else ("date", _dates(fields))
        if readings:
            yield kind, match.start(), match.end(), readings


def find_days_of_month(text: str) -> Iterator[tuple[int, int, tuple[Moment, ...]]]:
    """What may be a date, such as 10/06 or 20260610, but may as well be a fraction or a number."""
    for match in _COMPACT_DATE.finditer(text):
        yield match.start(), match.end(), _dates(match.groupdict())
    for match in _SHORT_DATE.finditer(text) if "/" in text else ():
        if readings := _dates({"first": match[1], "second": match[2], "mark": "/"}):
            yield match.start(), match.end(), readings


def agree(claimed: Moment, source: Moment) -> bool:
    """Whether the source has every part of the claimed moment. Only a year may be added."""
    return all(
        mine is None or mine == theirs or (theirs is None and index == 0)
        for index, (mine, theirs) in enumerate(zip(claimed, source, strict=True))
    )


@cache
def _pattern() -> re.Pattern[str]:
    name = "|".join(sorted(locales.months(), key=len, reverse=True))
    forms = (
        rf"(?P<year>{_YEAR})[-/.年](?P<month>{_MONTH})(?:[-/.月](?P<day>{_DAY})(?!\d)|(?<=-\d\d)\b)",
        rf"(?P<year_____>{_YEAR})(?P<month__>0\d|1[0-2])(?P<day____>[0-3]\d)(?=T\d)",
        rf"(?P<first>{_DAY})(?P<mark>[-/.])(?P<second>{_DAY})(?P=mark)(?P<year_>{_YEAR}|(?<=/)\d\d)\b",
        rf"(?P<day_>{_DAY})\.(?P<month_>{_MONTH})\.(?!\d)(?= (?-i:[a-z])|[,)])",
        rf"(?P<day__>{_DAY}){_ORDINAL}(?:[ -](?:of |de )?)?(?P<name>{name})\b"
        rf"(?:\.?,?[ -](?:de )?(?P<year__>{_YEAR})\b)?",
        rf"(?P<name_>{name})\b\.? (?:(?:the )?(?P<day___>{_DAY})(?:st|nd|rd|th)?\b(?![.,:]\d)"
        rf"(?:,? (?P<year___>{_YEAR})\b)?|(?:de )?(?P<year____>{_YEAR})\b)",
        r"(?:(?P<offset>quarter|half|[12]?[05]) +(?P<side>past|(?<=quarter )to)"
        r"|(?P<halfway>halb|half)) +(?P<hour__>1[0-2]|[1-9])\b(?![.,:]\d)",
        rf"(?P<hour>1[0-2]|0?\d)(?:[:.](?P<minute>[0-5]\d))?(?P<half>{_MERIDIEM})",
        rf"(?P<hour___>1[0-2]|[1-9])(?=(?: to | and |[-–])\d\d?(?::\d\d)?{_MERIDIEM})",
        r"(?P<hour_>2[0-3]|[01]?\d)(?:(?::|h|\.(?=\d\d (?:Uhr|uur)))(?P<minute_>[0-5]\d)(?!\d)"
        r"(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:00(?<!-1[3-9]:00)(?=[\"',]))?"
        r"| (?:Uhr|o'clock)|時(?!間))",
    )
    start = r"(?:(?<![\w.])|(?<=\dT)|(?<=[^\x00-\u2fff]))"
    # Most positions fail this at once, which makes the search several times faster.
    start += r"(?=\d|[^\W\d]{3,10}+\.? +(?:the |de |past +|to +)?\d)"
    return re.compile(start + f"(?:{'|'.join(forms)})", re.IGNORECASE)


def _dates(fields: dict[str, str]) -> tuple[Moment, ...]:
    year = int(fields["year"]) if "year" in fields else None
    year = year + 2000 if year is not None and year < 100 else year
    if "first" in fields:
        first, second = int(fields["first"]), int(fields["second"])
        orders = [(second, first)] + ([] if fields["mark"] == "." else [(first, second)])
        return tuple((year, month, day) for month, day in orders if month <= 12)
    month = locales.months().get(fields["name"].casefold()) if "name" in fields else fields["month"]
    day = int(fields["day"]) if "day" in fields else None
    return ((year, int(month), day),) if month else ()


def _times(fields: dict[str, str]) -> tuple[Moment, ...]:
    hour, minute = int(fields["hour"]), int(fields.get("minute", 0))
    if offset := fields.get("offset", "").lower():
        minute = {"quarter": 15, "half": 30}.get(offset) or int(offset)
    if "halfway" in fields or fields.get("side", "").lower() == "to":  # "Halb drei" is 2:30.
        hour, minute = hour - 1, 60 - (minute or 30)
    if half := fields.get("half", "").strip().lower():
        is_morning = half.startswith("a") or half.endswith("morning")
        return ((hour % 12 + (0 if is_morning else 12), minute),)
    may_be_afternoon = 0 < hour < 12 and not fields["hour"].startswith("0")
    return ((hour, minute), (hour + 12, minute)) if may_be_afternoon else ((hour, minute),)
