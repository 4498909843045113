"""Pages are trees of elements and text. The browser builds them node by node, and parses nothing.

So no text from a trace is ever taken for HTML or Markdown, and none needs escaping.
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
    """`el("a.chip", "text", href="/runs")`; a name that begins with a dot is a div.

    `kind` adds classes, `tip` is what to show on hovering, and elements with different `key`s are
    never taken for one another when a page changes.
    """
    tag, *classes = name.split(".")
    classes.append(attributes.pop("kind", None) or "")
    given: dict[str, Any] = {"class": " ".join(filter(None, classes)) or None}
    if tip := attributes.pop("tip", None):
        given["tip"] = el(".tip", tip)
    given |= {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()}
    kept = {
        name: _encodable(value)
        for name, value in given.items()
        if value is not None and value is not False
    }
    return Node(tag or "div", kept, list(_flat(content)))


def _encodable(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _flat(content: Content) -> Iterator[Node | str]:
    if isinstance(content, Node):
        yield content
    elif isinstance(content, str):
        if content:
            is_plain = content.isprintable()
            yield content if is_plain else printable_lines(_spaced(content))
    elif content:
        for each in content:
            yield from _flat(each)


def _spaced(text: str) -> str:
    return text.replace("\r\n", "\n").expandtabs(4)


def joined(parts: Iterable[Content], between: str = " · ") -> list[Content]:
    """Those that are not empty."""
    pieces: list[Content] = [piece for part in parts if part for piece in (between, part)]
    return pieces[1:]


def percent(fraction: float) -> str:
    """For CSS."""
    return f"{fraction * 100:.3f}%"
