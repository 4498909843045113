"""The frame around every page: the navigation bar, the time range, the filter and any warnings."""

from hoptrace_dashboards.components.controls import field, form, switch, time_input
from hoptrace_dashboards.components.filter_bar import Choices, filter_bar
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.page_context import View
from hoptrace_dashboards.state.time_range import PRESETS, TimeRange, format_url_time
from hoptrace_dashboards.state.url import Address

_NAV_LINKS = {
    "": "Overview",
    "agents": "Agents",
    "handoffs": "Handoffs",
    "problems": "Problems",
    "runs": "Runs",
    "postmortem": "Post-mortem",
    "compare": "Compare",
}
_PAGES_WITHOUT_TIME_RANGE = ("postmortem", "compare")
PAGES_WITHOUT_FILTER = ("postmortem",)
_LOGO_PATH = "M5 16.5C6 9 10 9 11 16.5 12.5 4.5 17.5 4.5 19 16.5"


def page_frame(
    address: Address,
    time: TimeRange | None,
    caveats: list[str],
    view: View,
    choices: Choices | None,
) -> Node:
    logo = el("svg", el("path", d=_LOGO_PATH), viewBox="0 0 24 24", aria_hidden="true")
    links = (
        el(
            "a",
            name,
            href=address.link_to(page),
            aria_current="page" if page == address.page else None,
        )
        for page, name in _NAV_LINKS.items()
    )
    header = el(
        "header.top",
        el("a.brand", logo, "hoptrace", href=address.link_to("")),
        el("nav", links, aria_label="Pages"),
        _time_range_picker(address, time)
        if time and address.page not in _PAGES_WITHOUT_TIME_RANGE
        else None,
    )
    warnings = el(".caveats", (el("p.notice.warn", text) for text in caveats)) if caveats else None
    has_bar = choices is not None and address.page not in PAGES_WITHOUT_FILTER
    bar = filter_bar(address, choices or {}) if has_bar else None
    return el(
        ".site", header, bar, warnings, el(".view", view.body, key=address.page, kind=address.page)
    )


def _time_range_picker(address: Address, time: TimeRange) -> Node:
    since, until = time.period.since_ns, time.period.until_ns
    is_preset = time.until is None and time.since in PRESETS
    presets = {
        label: address.link_with(since=name, until=None, page=None)
        for name, label in PRESETS.items()
    }
    fields = (
        field(label, time_input(name, ns))
        for label, name, ns in (("From (UTC)", "since", since), ("To (UTC)", "until", until))
    )
    label = "Custom" if is_preset else time.phrase.removeprefix("from ").removeprefix("in the ")
    custom = el(
        "details.menu",
        el("summary.button", label, kind=None if is_preset else "selected"),
        el(".popover", form(address, ("since", "until"), fields, el("button.primary", "Apply"))),
    )
    selected = PRESETS[time.since] if is_preset else None
    return el(
        ".range", _period_links(address, time), switch(presets, selected, "Time range"), custom
    )


def _period_links(address: Address, time: TimeRange) -> Node | None:
    """Links to the previous period and the next."""
    period, earlier = time.period, time.period.previous
    if earlier is None or earlier.since_ns is None or period.since_ns is None:
        return None
    length = period.since_ns - earlier.since_ns

    def link(text: str, label: str, start: int, is_possible: bool = True) -> Node:
        url = address.link_with(
            since=format_url_time(start), until=format_url_time(start + length), page=None
        )
        return el("a", text, href=url if is_possible else None, aria_label=label, tip=label)

    return el(
        ".switch.steppers",
        link("\u2039", "Previous period", earlier.since_ns),
        link("\u203a", "Next period", period.end_ns, period.end_ns < period.now_ns),
    )
