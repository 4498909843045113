"""Turns an element tree into static HTML, as `page.js` turns it into a live page."""

from html import escape

from hoptrace_dashboards.markup import Node

_LIVE_ONLY_ATTRIBUTES = frozenset({"tip", "key", "tabindex"})


def to_html(node: Node | str, is_in_svg: bool = False) -> str:
    """Serialise a tree that has no void elements, escaping all text and attribute values.

    A `tip` becomes the browser's own tooltip, which needs no script.
    """
    if isinstance(node, str):
        return escape(node)
    is_in_svg = is_in_svg or node.tag == "svg"
    attributes = "".join(
        f' {name}="{escape(str(value))}"'
        for name, value in node.attributes.items()
        if name not in _LIVE_ONLY_ATTRIBUTES
    )
    content = "".join(to_html(child, is_in_svg) for child in node.children)
    if tip := node.attributes.get("tip"):
        tooltip = escape("\n".join(map(_plain_text, tip.children)))
        if is_in_svg:
            content = f"<title>{tooltip}</title>{content}"
        else:
            attributes += f' title="{tooltip}"'
    return f"<{node.tag}{attributes}>{content}</{node.tag}>"


def _plain_text(node: Node | str) -> str:
    return node if isinstance(node, str) else "".join(map(_plain_text, node.children))
