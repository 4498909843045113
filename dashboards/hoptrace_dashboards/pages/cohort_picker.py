"""Choosing what to compare."""

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports.compare.cohorts import versions
from hoptrace_analysis.reports.compare.comparison import Comparison
from hoptrace_analysis.reports.scope import Scope, parse_time_ns
from hoptrace_dashboards.components.controls import field, form, select, switch, time_input
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext

_PERIODS = {"Day on day": "24h..", "Week on week": "7d..", "Month on month": "30d.."}
_SIDES = ("before", "after")
_MOST_OPTIONS = 100
_VERSION = "version "


def chooser(
    visit: PageContext, found: Comparison | None, told: str = "", tools: Content = None
) -> Node:
    address = visit.address
    given = [side for side in map(address.get, _SIDES) if side]
    # One side alone is the later, whichever name it has.
    before, after = ["", "", *given][-2:]
    is_by_version = found.after.startswith(_VERSION) if found else ".." not in after
    picked = _versions(visit, found) if is_by_version else None
    modes = {"Versions": "", **_PERIODS}
    urls = {text: address.to("compare", after=side) for text, side in modes.items()}
    usual = (text for text, side in _PERIODS.items() if [side] == given)
    mode = "Versions" if picked else next(usual, None)
    periods = _periods(visit, before, after, mode is None and ".." in after)
    ways = el(".actions", switch(urls, mode, "What to compare"), periods, picked)
    return el(".chooser", ways, el(".actions", el("span.note", told), tools))


def _versions(visit: PageContext, found: Comparison | None) -> Node | None:
    address = visit.address
    known = versions(visit.query, Scope("true", {}))
    if known.is_empty():
        return None
    several = known.filter(known["agent"].is_duplicated())
    owners = {name or "": name or "The whole run" for name in several["agent"][:_MOST_OPTIONS]}
    agent = address.get("agent") or min(owners, default="")
    own = known.filter(known["agent"].fill_null("") == agent).head(_MOST_OPTIONS)
    options = {
        name: f"{name} ({runs:,} runs)" for name, runs in own.select("version", "runs").rows()
    }

    def side(name: str) -> Node:
        label = getattr(found, name, "").removeprefix(_VERSION)
        shown = (v for v in options if label == v or label.startswith(f"{v} of "))
        chosen = next(shown, None) or address.get(name)
        return select(name, options if chosen else {"": "Choose"} | options, chosen)

    whose = form(address, ("agent", *_SIDES, "split"), select("agent", owners, agent), live=True)
    pair = form(address, _SIDES, side("before"), el("span.faint", "→"), side("after"), live=True)
    return el(".actions.versions", whose if len(owners) > 1 else None, pair)


def _ends(side: str) -> list[int | None]:
    """None for an end that is open, and for what is no period."""
    since, dots, until = side.partition("..")
    try:
        return [parse_time_ns(end) if dots and end else None for end in (since, until)]
    except HoptraceError:
        return [None, None]


def _periods(visit: PageContext, before: str, after: str, is_chosen: bool) -> Node:
    """The browser joins the two ends of a side, which have one name, with two dots."""
    ends = (
        field(f"{name.title()}: {end} (UTC)", time_input(name, ns, is_required=True))
        for name, side in zip(_SIDES, (before, after), strict=True)
        for end, ns in zip(("from", "to"), _ends(side), strict=True)
    )
    sheet = form(visit.address, ("agent", *_SIDES), ends, el("button.primary", "Compare"))
    summary = el("summary.button", "Other periods", kind="chosen" if is_chosen else None)
    return el("details.menu.left", summary, el(".sheet", sheet))
