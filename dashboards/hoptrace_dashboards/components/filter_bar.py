"""The filter bar that the pages share. It sets `where` in the URL.

A control with `data-where` adds its value to that parameter, after the prefix that it gives.
"""

from collections.abc import Mapping, Sequence

from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import form, select, text_input
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.url import Address

# The values to offer for each key, and for `tag` as `name=value`.
Choices = Mapping[str, Sequence[str]]
_SELECTS = ("environment", "service", "version", "status", "agent")
_INPUTS = ("user", "session")
_MAX_CHIP_LENGTH = 60


def filter_bar(address: Address, choices: Choices) -> Node:
    values: dict[str, list[str]] = {}
    for term in address.where:
        key, _, value = term.partition("=")
        values.setdefault(key, []).append(value)
    # A control shows its key's value if there is just one. Every other term is a chip.
    shown = {
        key: values[key][0]
        for key in (*_SELECTS, *_INPUTS)
        if len(values.get(key, ())) == 1 and values[key][0]
    }
    chips = [term for term in address.where if term.partition("=")[0] not in shown]
    options = {key: {value: value for value in choices.get(key, ())} for key in _SELECTS}
    options["status"] = labels.STATUSES
    selects = (
        _select(key, options[key], shown.get(key))
        for key in _SELECTS
        if options[key] or key in shown
    )
    inputs = (
        _control(key, f"{key}=", text_input(key, shown.get(key), choices.get(key, ()), "all"))
        for key in _INPUTS
    )
    # Its name changes with each chip, so that it is empty again once its text has become one.
    tag = text_input(f"tag-{len(chips)}", None, choices.get("tag", ()), "name=value")
    clear_url = address.link_with(where=None, page=None)
    content = (
        selects,
        inputs,
        _control("tag", "", tag),
        [_chip(address, term) for term in chips],
        el("button", "Filter", hidden=True),  # Enter submits only a form with a button.
        el("a.button", "Clear filter", href=clear_url) if address.where else None,
    )
    return el(".filter-bar", form(address, ("where",), content, live=True), role="search")


def _select(key: str, options: Mapping[str, str], selected: str | None) -> Node:
    return _control(key, f"{key}=", select(f"where-{key}", {"": "all", **options}, selected))


def _control(label: str, prefix: str, control: Content) -> Node:
    return el("label.term", el("span", label.title()), control, data_where=prefix or True)


def _chip(address: Address, term: str) -> Node:
    others = [other for other in address.where if other != term]
    return el(
        "a.button.selected.chip",
        el("span", truncate(term, _MAX_CHIP_LENGTH)),
        el("input", type="hidden", name="where", value=term),
        href=address.link_with(where=others, page=None),
        aria_label=f"Remove {term}",
        tip="Remove this filter",
    )
