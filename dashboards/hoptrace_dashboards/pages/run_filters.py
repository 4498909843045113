"""The filters above the list of runs."""

from hoptrace_analysis.reports.summary import search
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download, field, form, select, text_input
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.url import Address

_MOST_AGENTS = 200
_TYPED = {"session": "All", "user": "All", "version": "All", "tag": "name=value"}


def filters(visit: PageContext, is_filtered: bool) -> Node:
    address = visit.address
    known = search.choices(visit.query, visit.scope)
    findings = {kind: labels.finding_name(kind) for kind in known.get("finding", ())}
    options = {
        "status": {status: text.capitalize() for status, text in labels.STATUSES.items()},
        "agent": {name: name for name in sorted(visit.palette)[:_MOST_AGENTS]},
        "finding": {search.ANY_FINDING: "Any finding"} | findings,
    }
    selects = (
        field(name.title(), select(name, {"": "All"} | each, address.get(name)))
        for name, each in options.items()
    )
    typed = (
        field(name.title(), text_input(name, address.get(name), known.get(name, ()), hint))
        for name, hint in _TYPED.items()
    )
    clear = address.but(**dict.fromkeys(search.FILTERS), page=None)
    tools = el(
        ".actions",
        el("button", "Search", hidden=True),  # Without one, Enter does nothing.
        el("a.button", "Clear", href=clear) if is_filtered else None,
        download(address, "runs.csv"),
    )
    fields = el(".filters", _text(address), selects, typed, tools)
    return form(address, search.FILTERS, fields, live=True)


def _text(address: Address) -> Node:
    text = text_input("text", address.get("text"), (), "Name, id, error or finding")
    is_deep = bool(address.get("content"))
    box = el("input", type="checkbox", name="content", value="1", checked=is_deep)
    slow = "This reads every span, which is slow in a large store"
    return el(".search", field("Text", text), el("label.check", box, "in prompts too", tip=slow))
