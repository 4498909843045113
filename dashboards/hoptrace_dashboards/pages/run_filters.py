"""The filters above the list of runs."""

from hoptrace_analysis.reports.summary import search
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download, field, form, select, text_input
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.url import Address

_MAX_AGENTS = 200
_TEXT_FILTER_HINTS = {"session": "All", "user": "All", "version": "All", "tag": "name=value"}


def filter_form(context: PageContext, is_filtered: bool) -> Node:
    address = context.address
    suggestions = search.filter_choices(context.query, context.scope)
    findings = {kind: labels.finding_title(kind) for kind in suggestions.get("finding", ())}
    options = {
        "status": {status: text.capitalize() for status, text in labels.STATUSES.items()},
        "agent": {name: name for name in sorted(context.palette)[:_MAX_AGENTS]},
        "finding": {search.ANY_FINDING: "Any finding"} | findings,
    }
    selects = (
        field(name.title(), select(name, {"": "All"} | choices, address.get(name)))
        for name, choices in options.items()
    )
    text_fields = (
        field(name.title(), text_input(name, address.get(name), suggestions.get(name, ()), hint))
        for name, hint in _TEXT_FILTER_HINTS.items()
    )
    clear_url = address.link_with(**dict.fromkeys(search.FILTERS), page=None)
    tools = el(
        ".actions",
        el("button", "Search", hidden=True),  # Enter submits only a form with a button.
        el("a.button", "Clear", href=clear_url) if is_filtered else None,
        download(address, "runs.csv"),
    )
    fields = el(".filters", _search_box(address), selects, text_fields, tools)
    return form(address, search.FILTERS, fields, live=True)


def _search_box(address: Address) -> Node:
    text = text_input("text", address.get("text"), (), "Name, id, error or finding")
    searches_content = bool(address.get("content"))
    checkbox = el("input", type="checkbox", name="content", value="1", checked=searches_content)
    warning = "This reads every span, which is slow in a large store"
    return el(
        ".search", field("Text", text), el("label.check", checkbox, "in prompts too", tip=warning)
    )
