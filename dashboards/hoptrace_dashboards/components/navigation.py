"""What every page has about it: the way to the others, and the time range."""

from hoptrace_dashboards.components.controls import field, form, switch, time_input
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.page_context import View
from hoptrace_dashboards.state.time_range import PRESETS, TimeRange, in_url
from hoptrace_dashboards.state.url import Address

_PAGES = {
    "": "Overview",
    "agents": "Agents",
    "handoffs": "Handoffs",
    "runs": "Runs",
    "postmortem": "Post-mortem",
    "compare": "Compare",
}
_TIMELESS = ("postmortem", "compare")
_HOPS = "M5 16.5C6 9 10 9 11 16.5 12.5 4.5 17.5 4.5 19 16.5"


def frame(address: Address, time: TimeRange | None, caveats: list[str], view: View) -> Node:
    logo = el("svg", el("path", d=_HOPS), viewBox="0 0 24 24", aria_hidden="true")
    links = (
        el("a", name, href=address.to(page), aria_current="page" if page == address.page else None)
        for page, name in _PAGES.items()
    )
    top = el(
        "header.top",
        el("a.brand", logo, "hoptrace", href=address.to("")),
        el("nav", links, aria_label="Pages"),
        _time_range(address, time) if time and address.page not in _TIMELESS else None,
    )
    warnings = el(".caveats", (el("p.notice.warn", text) for text in caveats)) if caveats else None
    return el(".site", top, warnings, el(".view", view.body, key=address.page, kind=address.page))


def _time_range(address: Address, time: TimeRange) -> Node:
    since, until = time.period.since_ns, time.period.until_ns
    is_preset = time.until is None and time.since in PRESETS
    presets = {
        label: address.but(since=name, until=None, page=None) for name, label in PRESETS.items()
    }
    ends = (
        field(label, time_input(name, ns))
        for label, name, ns in (("From (UTC)", "since", since), ("To (UTC)", "until", until))
    )
    label = "Custom" if is_preset else time.phrase.removeprefix("from ").removeprefix("in the ")
    custom = el(
        "details.menu",
        el("summary.button", label, kind=None if is_preset else "chosen"),
        el(".sheet", form(address, ("since", "until"), ends, el("button.primary", "Apply"))),
    )
    chosen = PRESETS[time.since] if is_preset else None
    return el(".range", _steppers(address, time), switch(presets, chosen, "Time range"), custom)


def _steppers(address: Address, time: TimeRange) -> Node | None:
    """To the period before and the one after."""
    period, earlier = time.period, time.period.previous
    if earlier is None or earlier.since_ns is None or period.since_ns is None:
        return None
    length = period.since_ns - earlier.since_ns

    def step(text: str, label: str, start: int, is_possible: bool = True) -> Node:
        url = address.but(since=in_url(start), until=in_url(start + length), page=None)
        return el("a", text, href=url if is_possible else None, aria_label=label, tip=label)

    return el(
        ".switch.steppers",
        step("\u2039", "The period before", earlier.since_ns),
        step("\u203a", "The period after", period.end_ns, period.end_ns < period.now_ns),
    )
