"""Links and forms. Each one only navigates to another URL."""

from collections.abc import Collection, Iterable, Mapping

from hoptrace_analysis.formatting.humanize import count, truncate
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.url import Address, url

_MAX_OPTION_LENGTH = 80


def switch(urls: Mapping[str, str], selected: str | None, label: str) -> Node:
    """A row of links, by their text, of which one may be selected."""
    links = (
        el("a", text, href=href, aria_current="true" if text == selected else None)
        for text, href in urls.items()
    )
    return el(".switch", links, role="group", aria_label=label)


def toggle(address: Address, name: str, labels: Mapping[str, str], label: str) -> Node:
    """A switch that sets one URL parameter. The first of its values is the default."""
    urls = {text: address.link_with(**{name: value}, page=None) for value, text in labels.items()}
    return switch(urls, labels[address.choice(name, labels)], label)


def form(address: Address, names: Collection[str], *content: Content, live: bool = False) -> Node:
    """A form that sets the parameters in `names` and keeps the others.

    A live form is submitted on every change, and needs no button.
    """
    hidden_inputs = (
        el("input", type="hidden", name=name, value=value)
        for name, joined in address.parameters.items()
        if name not in names and name != "page"
        for value in (address.where if name == "where" else [joined])
    )
    key = " ".join(sorted(names))  # It outlives a change of URL, since the user may be using it.
    return el("form", content, hidden_inputs, action=url(address.page), data_live=live, key=key)


def field(label: str, control: Content) -> Node:
    return el("label.field", el("span", label), control)


def select(name: str, options: Mapping[str, str], selected: str | None) -> Node:
    all_options = dict(options) | (
        {selected: selected} if selected and selected not in options else {}
    )
    elements = (
        el(
            "option",
            truncate(text, _MAX_OPTION_LENGTH),
            value=value,
            selected=value == (selected or ""),
        )
        for value, text in all_options.items()
    )
    return el("select", elements, name=name, kind="set" if selected else None)


def text_input(
    name: str, value: str | None, suggestions: Iterable[str], placeholder: str
) -> Content:
    list_id = f"{name}-suggestions"
    return [
        el(
            "input",
            name=name,
            value=value,
            list=list_id,
            placeholder=placeholder,
            autocomplete="off",
            kind="set" if value else None,
        ),
        el("datalist", (el("option", value=suggestion) for suggestion in suggestions), id=list_id),
    ]


def download(address: Address, name: str, text: str = "CSV", **parameters: object) -> Node:
    parameters |= {"for": "spreadsheet"} if name.endswith(".csv") else {}
    href = url(f"download/{name}", **{**address.parameters, **parameters})
    return el("a.button.download", text, href=href, download=True)


def pager(address: Address, page: int, size: int, total: int) -> Node:
    last = last_page(size, total)

    def link(text: str, number: int) -> Node:
        is_possible = 1 <= number <= last and number != page
        return el("a", text, href=address.link_with(page=number) if is_possible else None)

    position = (
        f"{count((page - 1) * size + 1)} to {count(min(page * size, total))} of {count(total)}"
    )
    links = link("First", 1), link("Previous", page - 1), link("Next", page + 1), link("Last", last)
    return el(".pager", el("span", position), el(".switch", links) if last > 1 else None)


def last_page(size: int, total: int) -> int:
    return max(-(-total // size), 1)
