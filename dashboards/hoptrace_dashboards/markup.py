"""The element tree that describes a page.

The browser builds a page from the tree node by node, and parses nothing. Text from a trace is
therefore never interpreted as HTML or Markdown, and pages need not escape it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from hoptrace_analysis.formatting.escape import printable_lines

Content: TypeAlias = "Node | str | Iterable[Content] | None"


@dataclass(slots=True)
class Node:
    tag: str
    attributes: dict[str, Any]
    children: "list[Node | str]"


def el(name: str, /, *content: Content, **attributes: Any) -> Node:
    """Create an element, as in `el("a.chip", "text", href="/runs")`.

    A name that begins with a dot is a div. Three attributes are special: `kind` adds classes, `tip`
    is the tooltip's content, and `key` is an identity, so that the browser never reuses an element
    for one with a different key when a page changes.
    """
    tag, *classes = name.split(".")
    classes.append(attributes.pop("kind", None) or "")
    all_attributes: dict[str, Any] = {"class": " ".join(filter(None, classes)) or None}
    if tip := attributes.pop("tip", None):
        all_attributes["tip"] = el(".tip", tip)
    all_attributes |= {
        name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()
    }
    set_attributes = {
        name: _encodable(value)
        for name, value in all_attributes.items()
        if value is not None and value is not False
    }
    return Node(tag or "div", set_attributes, list(_flatten(content)))


def _encodable(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _flatten(content: Content) -> Iterator[Node | str]:
    if isinstance(content, Node):
        yield content
    elif isinstance(content, str):
        if content:
            is_printable = content.isprintable()
            yield content if is_printable else printable_lines(_normalise_whitespace(content))
    elif content:
        for item in content:
            yield from _flatten(item)


def _normalise_whitespace(text: str) -> str:
    return text.replace("\r\n", "\n").expandtabs(4)


def join_parts(parts: Iterable[Content], separator: str = " · ") -> list[Content]:
    """Put the separator between the parts, skipping empty ones."""
    pieces: list[Content] = [piece for part in parts if part for piece in (separator, part)]
    return pieces[1:]


def css_percent(fraction: float) -> str:
    return f"{fraction * 100:.3f}%"
