"""The frame around every page: the navigation bar, the time range, the filter and any warnings."""

from hoptrace_dashboards.components.filter_bar import Choices, filter_bar
from hoptrace_dashboards.components.time_picker import time_picker
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.page_context import View
from hoptrace_dashboards.state.time_range import TimeRange
from hoptrace_dashboards.state.url import Address

_NAV_LINKS = {
    "": "Overview",
    "cost": "Cost",
    "agents": "Agents",
    "handoffs": "Handoffs",
    "problems": "Problems",
    "runs": "Runs",
    "conversation": "Sessions",
    "postmortem": "Post-mortem",
    "compare": "Compare",
    "doctor": "Doctor",
}
_PAGES_WITHOUT_TIME_RANGE = ("conversation", "postmortem", "compare")
PAGES_WITHOUT_FILTER = ("conversation", "postmortem")
_LOGO_PATH = "M5 16.5C6 9 10 9 11 16.5 12.5 4.5 17.5 4.5 19 16.5"


def page_frame(
    address: Address,
    time: TimeRange | None,
    caveats: list[str],
    view: View,
    choices: Choices | None,
    has_sign_in: bool,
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
    sign_out = el("button.sign-out", "Sign out") if has_sign_in else None
    header = el(
        "header.top",
        el("a.brand", logo, "hoptrace", href=address.link_to("")),
        el("nav", links, sign_out, aria_label="Pages"),
        time_picker(address, time)
        if time and (address.page not in _PAGES_WITHOUT_TIME_RANGE or not time.is_valid)
        else None,
    )
    warnings = el(".caveats", (el("p.notice.warn", text) for text in caveats)) if caveats else None
    has_bar = choices is not None and address.page not in PAGES_WITHOUT_FILTER
    bar = filter_bar(address, choices or {}) if has_bar else None
    return el(
        ".site", header, bar, warnings, el(".view", view.body, key=address.page, kind=address.page)
    )
