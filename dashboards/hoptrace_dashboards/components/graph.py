"""The team as a graph."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from hoptrace_analysis.model import ENTRY
from hoptrace_dashboards.components import labels as words
from hoptrace_dashboards.components.graph_layout import Box, Layout, layered
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext

_LABEL = (70, 24)
_CHARACTER, _LINE, _WIDEST = 7.6, 18, 22
_MARGIN, _HEAD = 10, 10
_THICKEST = 11
_SMALLEST_SCALE = 0.65
# A graph wider than this runs down the page, if that is narrower.
_ROOM = 1250
Point = tuple[float, float]


class Edge(NamedTuple):
    sender: str
    receiver: str
    channel: str
    weight: float
    label: str | None
    url: str
    tip: Content
    is_chosen: bool


def graph(visit: PageContext, edges: Sequence[Edge], kind: str) -> Node:
    agents = {name for edge in edges for name in (edge.sender, edge.receiver)}
    order = sorted(agents, key=lambda name: (name != ENTRY, visit.palette.place(name), name))
    layout, is_turned = _laid_out(order, edges)
    heaviest = max(edge.weight for edge in edges) or 1
    drawn = [
        _edge(edge, layout.nodes, route, edge.weight / heaviest, is_turned)
        for edge, route in zip(edges, layout.routes, strict=True)
    ]
    nodes = (_node(visit, n, box.turned() if is_turned else box) for n, box in layout.nodes.items())
    size = layout.width + 2 * _MARGIN, layout.height + 2 * _MARGIN
    width, height = reversed(size) if is_turned else size
    largest = width * (1 if is_turned else 1.2)
    picture = el(
        "svg.graph",
        [line for line, _ in reversed(drawn)],
        [label for _, label in drawn],
        nodes,
        kind=kind,
        viewBox=f"{-_MARGIN} {-_MARGIN} {width:.0f} {height:.0f}",
        style=f"max-width:{largest:.0f}px;min-width:{width * _SMALLEST_SCALE:.0f}px",
        aria_label="Agents, and the handoffs between them",
    )
    return el(".scrolls", picture)


def _laid_out(agents: list[str], edges: Sequence[Edge]) -> tuple[Layout, bool]:
    """And whether it is to be drawn with x and y exchanged."""
    sizes = {name: _size(name) for name in agents}
    ends = [(edge.sender, edge.receiver) for edge in edges]
    labels = [_LABEL if edge.label else (0, 0) for edge in edges]
    across = layered(sizes, ends, labels, 30)
    if across.width <= _ROOM:
        return across, False
    turned = {name: size[::-1] for name, size in sizes.items()}
    down = layered(turned, ends, [size[::-1] for size in labels], 20)
    return (down, True) if down.height < across.width else (across, False)


def _size(agent: str) -> Point:
    width = min(words.width(agent), _WIDEST) * _CHARACTER + 30
    return max(width, 70), words.lines(agent, _WIDEST) * _LINE + 22


def _node(visit: PageContext, agent: str, box: Box) -> Node:
    href = None if agent == ENTRY else visit.address.to("agents", agent=agent)
    return el(
        "foreignObject",
        el("a.node", words.name(agent), href=href, style=words.tinted(visit, agent)),
        x=round(box.x - box.width / 2),
        y=round(box.y - box.height / 2),
        width=round(box.width),
        height=round(box.height),
    )


def _edge(
    edge: Edge, nodes: dict[str, Box], route: list[Box], weight: float, is_turned: bool
) -> tuple[Node, Node | None]:
    """Its line, and its label, which goes above all lines."""
    thickness = 1.25 + (_THICKEST - 1.25) * weight
    *points, (x, y) = _course(nodes[edge.sender], nodes[edge.receiver], route)
    neck, half = x + (_HEAD if points[-1][0] > x else -_HEAD), 4 + thickness / 2
    d = "M{:.1f} {:.1f}".format(*points[0]) + "".join(
        f"C{(x1 + x2) / 2:.1f} {y1:.1f} {(x1 + x2) / 2:.1f} {y2:.1f} {x2:.1f} {y2:.1f}"
        for (x1, y1), (x2, y2) in pairwise([*points, (neck, y)])
    )
    line = el(
        "g",
        el("path.grip", d=d),
        el("path.line", d=d, stroke_width=f"{thickness:.1f}"),
        el("path.point", d=f"M{x:.1f} {y:.1f}L{neck:.1f} {y - half:.1f}v{2 * half:.1f}z"),
        transform="matrix(0 1 1 0 0 0)" if is_turned else None,
    )
    states = {edge.channel: True, "chosen": edge.is_chosen, "idle": not edge.weight}
    kind = " ".join(name for name, holds in states.items() if holds)
    link = partial(el, "a.edge", kind=kind, href=edge.url, tip=edge.tip)
    if edge.label is None:
        return link(line), None
    at, width = route[0].turned() if is_turned else route[0], len(edge.label) * 6.4 + 14
    pill = el("rect", x=at.x - width / 2, y=at.y - 10, width=width, height=20, rx=10)
    return link(line, tabindex=-1), link(pill, el("text", edge.label, x=at.x, y=at.y))


def _course(start: Box, end: Box, route: list[Box]) -> list[Point]:
    if start is end:  # Out to its label, and back.
        side, label = start.x + start.width / 2, route[0]
        port = _port(start, label)
        return [(side, port - 6), (label.x, label.y - 6), (label.x, label.y + 6), (side, port + 6)]
    way = 1 if start.x < end.x else -1
    boxes = route[::way]
    passed = [(box.x + side * box.width / 2, box.y) for box in boxes for side in (-way, way)]
    return [
        (start.x + way * start.width / 2, _port(start, boxes[0])),
        *dict.fromkeys(passed),
        (end.x - way * end.width / 2, _port(end, boxes[-1])),
    ]


def _port(node: Box, towards: Box) -> float:
    """Edges leave a node's side a little apart, each towards where it goes."""
    reach = node.height / 2 - 8
    return node.y + min(max((towards.y - node.y) / 3, -reach), reach)
