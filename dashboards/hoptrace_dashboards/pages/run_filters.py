"""The filters that only the list of runs has: by text and by finding."""

from hoptrace_analysis.reports.filters import KEYS, STATUSES, TAG_PREFIX
from hoptrace_analysis.reports.summary import search
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download, field, form, select, text_input
from hoptrace_dashboards.components.layout import placeholder
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.time_range import ALL
from hoptrace_dashboards.state.url import Address

_MAX_AGENTS = 200
_LABELS = ("status", "agent", "session", "user", "version", "tag")


def with_shared_filter(address: Address) -> Address:
    """Move parameters such as `user=ann` into the filter bar, if they mean the same there."""
    parameters = dict(address.parameters)
    taken = {term.partition("=")[0] for term in address.where}
    moved = []
    for name in _LABELS:
        key, value = name, address.get(name)
        if name == "tag" and value:
            key, _, value = value.partition("=")
            is_plain = key not in KEYS and not key.startswith(TAG_PREFIX)
            key = key if is_plain else TAG_PREFIX + key
        differs = (
            key in taken  # The bar would allow either value, where this requires both.
            or (name == "agent" and address.get("finding"))
            or (name == "status" and value not in STATUSES)
        )
        if key and value and not differs:
            moved.append(("where", f"{key}={value}"))
            del parameters[name]
    return Address.from_pairs(address.page, [*parameters.items(), *moved])


def filters_of(address: Address) -> search.Filters:
    return search.Filters(**{name: address.get(name) for name in search.FILTERS})


def search_caveat(context: PageContext) -> Node | None:
    text = filters_of(context.address).text_search
    caveat = text and text.caveat(context.query, context.scope)
    return (
        el("p.note.search-caveat", f"Of the runs {context.time.phrase}, {caveat}.")
        if caveat
        else None
    )


def no_match_hints(context: PageContext) -> Content:
    """Advice, and links to the searches that may find what this one did not."""
    address = context.address
    advice = "Remove a filter, or choose a longer time range."
    if (text := filters_of(address).text_search) is None:
        return placeholder(advice)
    links = {}
    if not text.in_content:
        advice = "Prompts and answers were not searched. Tick “in prompts too” to include them."
        links["Search in prompts too"] = address.link_with(content=1, page=None)
    if (words := text.phrase.text.strip('"“”„')) not in (text.phrase.text, ""):
        links["Search without the quotation marks"] = address.link_with(text=words, page=None)
    if context.time.since != ALL or context.time.until:
        links["Search all time"] = address.link_with(since=ALL, until=None, page=None)
    buttons = (el("a.button", label, href=href) for label, href in links.items())
    return [placeholder(advice), el(".search-hints", buttons)]


def filter_form(context: PageContext) -> Node:
    address = context.address
    kinds = search.finding_kinds(context.query, context.scope)
    findings = {"": "All", search.ANY_FINDING: "Any finding"}
    findings |= {kind: labels.finding_title(kind) for kind in kinds}
    agents = {"": "All"} | {name: name for name in sorted(context.palette)[:_MAX_AGENTS]}
    has_finding = bool(address.get("finding"))
    blamed = field("Blamed agent", select("agent", agents, address.get("agent")))
    unmoved = (
        field(name.title(), text_input(name, address.get(name), (), "All"))
        for name in _LABELS
        if address.get(name) and not (name == "agent" and has_finding)
    )
    clear_url = address.link_with(**dict.fromkeys(search.FILTERS), page=None)
    tools = el(
        ".actions",
        el("button", "Search", hidden=True),  # Enter submits only a form with a button.
        el("a.button", "Clear", href=clear_url) if any(map(address.get, search.FILTERS)) else None,
        download(address, "runs.csv"),
    )
    fields = el(
        ".filters",
        _search_box(address),
        field("Finding", select("finding", findings, address.get("finding"))),
        blamed if has_finding else None,
        unmoved,
        tools,
    )
    return form(address, search.FILTERS, fields, live=True)


def _search_box(address: Address) -> Node:
    text = text_input("text", address.get("text"), (), "Question, name, id or error")
    searches_content = bool(address.get("content"))
    checkbox = el("input", type="checkbox", name="content", value="1", checked=searches_content)
    warning = "Also answers, arguments and results. This is slow over very many runs."
    return el(
        ".search", field("Text", text), el("label.check", checkbox, "in prompts too", tip=warning)
    )
