"""The time control that the pages share: presets, steps, a range of dates, and the time zone."""

from collections.abc import Sequence
from datetime import tzinfo
from functools import cache

from hoptrace_analysis.reports.periods import Period
from hoptrace_analysis.reports.time_zones import (
    midnight,
    month_start,
    starts_day,
    to_datetime,
    to_local,
    to_ns,
    zone_names,
)
from hoptrace_dashboards.components.controls import field, form, select, switch
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.time_range import FORM_FIELDS, PRESETS, TimeRange, format_url_time
from hoptrace_dashboards.state.url import Address

_REGIONS = (
    *("Africa/", "America/", "Antarctica/", "Asia/", "Atlantic/"),
    *("Australia/", "Europe/", "Indian/", "Pacific/"),
)


def time_picker(address: Address, time: TimeRange) -> Node:
    presets = {
        label: address.link_with(since=since, until=until, page=None)
        for label, (since, until) in PRESETS.items()
    }
    selected = _selected_preset(time) if time.is_valid else None
    label = time.phrase.removeprefix("from ").removeprefix("in the ")
    since_ns = time.period.since_ns
    if time.length_text and since_ns:  # Its time of day would stay behind when a date is chosen.
        since_ns = to_ns(midnight(since_ns, time.zone), time.zone)
    fields = range_fields(FORM_FIELDS, since_ns, time.period.until_ns, time.zone)
    note = range_note(time.zone)
    apply = el("button.primary", "Apply")
    custom = el(
        "details.menu",
        el(
            "summary.button",
            "Custom" if selected or not time.is_valid else label,
            kind=None if selected else "selected",
        ),
        el(".popover.dates", form(address, (*FORM_FIELDS, "until"), fields, note, apply)),
    )
    return el(
        ".range",
        _steps(address, time.period) if time.is_valid else None,
        switch(presets, selected, "Time range"),
        custom,
        _zone_menu(address, time),
    )


def range_fields(
    names: Sequence[str], since_ns: int | None, until_ns: int | None, zone: tzinfo, title: str = ""
) -> Content:
    """A date and an optional time for each end, with `names` in the order of `FORM_FIELDS`.

    A form with several ranges gives each a title, and requires its dates.
    """

    def end(label: str, day_name: str, time_name: str, ns: int | None, is_last: bool) -> Node:
        day = clock = None
        if ns is not None:
            is_midnight = starts_day(ns, zone)
            when = to_datetime(ns - (is_midnight and is_last), zone)
            day, clock = f"{when:%Y-%m-%d}", None if is_midnight else f"{when:%H:%M}"
        return el(
            ".day-and-time",
            field(
                f"{title}: {label.lower()}" if title else label,
                el("input", type="date", name=day_name, value=day, required=bool(title)),
            ),
            field("Time", el("input", type="time", name=time_name, value=clock)),
        )

    return [
        end("From", names[0], names[1], since_ns, False),
        end("To", names[2], names[3], until_ns, True),
    ]


def range_note(zone: tzinfo) -> Node:
    return el("p.note", f"Without a time, the whole day is included ({zone}).")


def _selected_preset(time: TimeRange) -> str | None:
    """The preset that the URL names, or the month that its dates amount to."""
    period = time.period
    today = to_local(period.now_ns, time.zone)
    for label, months_later in (("This month", 0), ("Last month", -1)):
        start_ns = to_ns(month_start(today, months_later), time.zone)
        if period.months == 1 and period.since_ns == start_ns:
            return label
    return next((name for name, ends in PRESETS.items() if ends == (time.since, time.until)), None)


def _steps(address: Address, period: Period) -> Node | None:
    """Links to the previous period and the next."""
    if period.previous is None:
        return None

    def link(text: str, label: str, direction: int) -> Node:
        since_ns, until_ns = period.step(direction)
        url = address.link_with(
            since=format_url_time(since_ns, period.zone),
            until=format_url_time(until_ns, period.zone),
            page=None,
        )
        is_possible = direction < 0 or period.end_ns < period.now_ns
        return el("a", text, href=url if is_possible else None, aria_label=label, tip=label)

    return el(
        ".switch.steppers", link("\u2039", "Previous period", -1), link("\u203a", "Next period", 1)
    )


def _zone_menu(address: Address, time: TimeRange) -> Node:
    name = str(time.zone)
    selected = (None if name == "UTC" else name) if time.is_valid else address.get("tz")
    control = field("Time zone", select("tz", _zone_options(), selected))
    return el(
        "details.menu",
        el("summary.button", name.rpartition("/")[2].replace("_", " "), tip=f"Time zone: {name}"),
        el(".popover", form(address, ("tz",), control, live=True)),
    )


@cache
def _zone_options() -> dict[str, str]:
    return {"": "UTC"} | {name: name for name in zone_names().values() if name.startswith(_REGIONS)}
