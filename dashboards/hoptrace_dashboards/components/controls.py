"""Links and forms. Each only leads to another URL."""

from collections.abc import Collection, Iterable, Mapping

from hoptrace_analysis.formatting.humanize import count, truncate
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.url import Address, url

_LONGEST_OPTION = 80


def switch(urls: Mapping[str, str], chosen: str | None, label: str) -> Node:
    links = (
        el("a", text, href=href, aria_current="true" if text == chosen else None)
        for text, href in urls.items()
    )
    return el(".switch", links, role="group", aria_label=label)


def toggle(address: Address, name: str, labels: Mapping[str, str], label: str) -> Node:
    """Sets one parameter. Its first value is the default."""
    urls = {text: address.but(**{name: value}, page=None) for value, text in labels.items()}
    return switch(urls, labels[address.choice(name, labels)], label)


def form(address: Address, names: Collection[str], *content: Content, live: bool = False) -> Node:
    """It sets the parameters `names`, and keeps the rest. A live one needs no button."""
    kept = (
        el("input", type="hidden", name=name, value=value)
        for name, value in address.parameters.items()
        if name not in names and name != "page"
    )
    return el("form", content, kept, action=url(address.page), data_live=live, key=str(address))


def field(label: str, control: Content) -> Node:
    return el("label.field", el("span", label), control)


def time_input(name: str, ns: int | None, is_required: bool = False) -> Node:
    value = None if ns is None else f"{to_datetime(ns):%Y-%m-%dT%H:%M}"
    return el("input", type="datetime-local", name=name, value=value, required=is_required)


def select(name: str, options: Mapping[str, str], chosen: str | None) -> Node:
    listed = dict(options) | ({chosen: chosen} if chosen and chosen not in options else {})
    each = (
        el("option", truncate(text, _LONGEST_OPTION), value=value, selected=value == (chosen or ""))
        for value, text in listed.items()
    )
    return el("select", each, name=name, kind="set" if chosen else None)


def text_input(name: str, value: str | None, suggestions: Iterable[str], hint: str) -> Content:
    listed = f"{name}-suggestions"
    return [
        el(
            "input",
            name=name,
            value=value,
            list=listed,
            placeholder=hint,
            autocomplete="off",
            kind="set" if value else None,
        ),
        el("datalist", (el("option", value=each) for each in suggestions), id=listed),
    ]


def download(address: Address, name: str, text: str = "CSV", **more: object) -> Node:
    href = url(f"download/{name}", **{**address.parameters, **more})
    return el("a.button.download", text, href=href, download=True)


def pager(address: Address, page: int, size: int, total: int) -> Node:
    last = last_page(size, total)

    def to(text: str, number: int) -> Node:
        is_possible = 1 <= number <= last and number != page
        return el("a", text, href=address.but(page=number) if is_possible else None)

    shown = f"{count((page - 1) * size + 1)} to {count(min(page * size, total))} of {count(total)}"
    links = to("First", 1), to("Previous", page - 1), to("Next", page + 1), to("Last", last)
    return el(".pager", el("span", shown), el(".switch", links) if last > 1 else None)


def last_page(size: int, total: int) -> int:
    return max(-(-total // size), 1)
