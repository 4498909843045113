"""The team graph: agents as nodes, and handoffs as weighted edges."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from hoptrace_analysis.model import ENTRY
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.graph_layout import Box, Layout, layered_layout
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.state.page_context import PageContext

MAX_EDGES = 40
_MAX_PHONE_EDGES = 12
_LABEL_SIZE = (70, 24)
_CHARACTER_WIDTH, _LINE_HEIGHT, _MAX_LINE_CHARACTERS = 7.6, 18, 22
_MARGIN, _ARROWHEAD_LENGTH = 10, 10
_MAX_THICKNESS = 11
_MIN_SCALE = 0.65
_MAX_ENLARGED_HEIGHT = 600
# A graph wider than this is drawn from top to bottom, if that makes it narrower.
_MAX_HORIZONTAL_WIDTH = 1250
# The largest layout that a phone shows whole, a little reduced.
_PHONE_WIDTH, _PHONE_HEIGHT = 420, 640
Point = tuple[float, float]


class Edge(NamedTuple):
    sender: str
    receiver: str
    channel: str
    rank: int  # From 0, for the heaviest.
    weight: float
    label: str | None
    url: str
    tip: Content
    is_selected: bool


def team_graph(context: PageContext, edges: Sequence[Edge], kind: str, total: int) -> Content:
    """Draw edges, which are the heaviest of `total`. A phone gets as many as fit its screen."""
    drawing = _choose_layout(context, edges, _MAX_HORIZONTAL_WIDTH)
    if _fits_phone(*drawing):
        return _figure(context, edges, kind, total, *drawing)
    few = _edges_for_phone(context, edges)
    small = _choose_layout(context, few, _PHONE_WIDTH)
    return [
        el(".not-on-phone", _figure(context, edges, kind, total, *drawing)),
        el(".only-on-phone", _figure(context, few, kind, total, *small)),
    ]


def _fits_phone(layout: Layout, is_vertical: bool) -> bool:
    width, height = (layout.height, layout.width) if is_vertical else (layout.width, layout.height)
    return width <= _PHONE_WIDTH and height <= _PHONE_HEIGHT


def _edges_for_phone(context: PageContext, edges: Sequence[Edge]) -> list[Edge]:
    """The selected edge, and the heaviest others until one more would not fit."""
    ranked = sorted(edges, key=lambda edge: not edge.is_selected)
    count = 1
    while count < min(len(ranked), _MAX_PHONE_EDGES) and _fits_phone(
        *_choose_layout(context, ranked[: count + 1], _PHONE_WIDTH)
    ):
        count += 1
    return ranked[:count]


def _figure(
    context: PageContext,
    edges: Sequence[Edge],
    kind: str,
    total: int,
    layout: Layout,
    is_vertical: bool,
) -> Node:
    max_weight = max(edge.weight for edge in edges) or 1
    edge_elements = [
        _edge(edge, layout.nodes, route, edge.weight / max_weight, is_vertical)
        for edge, route in zip(edges, layout.routes, strict=True)
    ]
    nodes = (
        _node(context, n, box.transposed() if is_vertical else box)
        for n, box in layout.nodes.items()
    )
    size = layout.width + 2 * _MARGIN, layout.height + 2 * _MARGIN
    width, height = reversed(size) if is_vertical else size
    max_width = width * (1 if is_vertical or height > _MAX_ENLARGED_HEIGHT else 1.2)
    svg = el(
        "svg.graph",
        [line for line, _ in reversed(edge_elements)],
        [label for _, label in edge_elements],
        nodes,
        kind=kind,
        viewBox=f"{-_MARGIN} {-_MARGIN} {width:.0f} {height:.0f}",
        style=f"max-width:{max_width:.0f}px;min-width:{width * _MIN_SCALE:.0f}px",
        aria_label="Agents, and the handoffs between them",
    )
    top = sum(edge.rank < len(edges) for edge in edges)
    has_dashes = any(edge.channel in ("state", "order") for edge in edges)
    notes = [
        f"the top {top} of {total:,} handoffs" if len(edges) < total and top else None,
        "with the selected one" if 0 < top < len(edges) else None,
        "dashed: shared state, or inferred order" if has_dashes else None,
    ]
    return el("div", el(".scroll-x", svg), el("p.note", join_parts(notes)))


def _choose_layout(
    context: PageContext, edges: Sequence[Edge], max_width: int
) -> tuple[Layout, bool]:
    """Return the layout, and whether to draw it vertically, with x and y exchanged."""
    agents = {name for edge in edges for name in (edge.sender, edge.receiver)}
    order = sorted(agents, key=lambda name: (name != ENTRY, context.palette.position(name), name))
    sizes = {name: _node_size(name) for name in order}
    ends = [(edge.sender, edge.receiver) for edge in edges]
    label_sizes = [_LABEL_SIZE if edge.label else (0, 0) for edge in edges]
    horizontal = layered_layout(sizes, ends, label_sizes, 30)
    if horizontal.width <= max_width:
        return horizontal, False
    transposed = {name: size[::-1] for name, size in sizes.items()}
    vertical = layered_layout(transposed, ends, [size[::-1] for size in label_sizes], 20)
    return (vertical, True) if vertical.height < horizontal.width else (horizontal, False)


def _node_size(agent: str) -> Point:
    width = min(labels.text_width(agent), _MAX_LINE_CHARACTERS) * _CHARACTER_WIDTH + 30
    return max(width, 70), labels.line_count(agent, _MAX_LINE_CHARACTERS) * _LINE_HEIGHT + 22


def _node(context: PageContext, agent: str, box: Box) -> Node:
    href = None if agent == ENTRY else context.address.link_to("agents", agent=agent)
    return el(
        "foreignObject",
        el(
            "a.node",
            el("span", labels.breakable_name(agent)),
            href=href,
            kind="one-line" if labels.line_count(agent, _MAX_LINE_CHARACTERS) == 1 else None,
            style=labels.agent_style(context, agent),
        ),
        x=round(box.x - box.width / 2),
        y=round(box.y - box.height / 2),
        width=round(box.width),
        height=round(box.height),
    )


def _edge(
    edge: Edge, nodes: dict[str, Box], route: list[Box], weight: float, is_vertical: bool
) -> tuple[Node, Node | None]:
    """Return an edge's line and its label. They are separate so that labels go above all lines."""
    thickness = 1.25 + (_MAX_THICKNESS - 1.25) * weight
    *points, (x, y) = _edge_points(nodes[edge.sender], nodes[edge.receiver], route)
    head_base = x + (_ARROWHEAD_LENGTH if points[-1][0] > x else -_ARROWHEAD_LENGTH)
    head_width = 8 + thickness
    head = f"M{x:.1f} {y:.1f}L{head_base:.1f} {y - head_width / 2:.1f}v{head_width:.1f}z"
    path = "M{:.1f} {:.1f}".format(*points[0]) + "".join(
        f"C{(x1 + x2) / 2:.1f} {y1:.1f} {(x1 + x2) / 2:.1f} {y2:.1f} {x2:.1f} {y2:.1f}"
        for (x1, y1), (x2, y2) in pairwise([*points, (head_base, y)])
    )
    line = el(
        "g",
        el("path.hit-area", d=path),
        el("path.line", d=path, stroke_width=f"{thickness:.1f}"),
        el("path.point", d=head),
        transform="matrix(0 1 1 0 0 0)" if is_vertical else None,
    )
    states = {edge.channel: True, "selected": edge.is_selected, "idle": not edge.weight}
    kind = " ".join(name for name, is_set in states.items() if is_set)
    link = partial(el, "a.edge", kind=kind, href=edge.url, tip=edge.tip)
    if edge.label is None:
        return link(line), None
    centre = route[0].transposed() if is_vertical else route[0]
    width = len(edge.label) * 6.4 + 14
    pill = el("rect", x=centre.x - width / 2, y=centre.y - 10, width=width, height=20, rx=10)
    return link(line, tabindex=-1), link(pill, el("text", edge.label, x=centre.x, y=centre.y))


def _edge_points(start: Box, end: Box, route: list[Box]) -> list[Point]:
    if start is end:  # A self-loop goes out to its label and back.
        side, label = start.x + start.width / 2, route[0]
        port = _port_y(start, label)
        return [(side, port - 6), (label.x, label.y - 6), (label.x, label.y + 6), (side, port + 6)]
    direction = 1 if start.x < end.x else -1
    boxes = route[::direction]
    waypoints = [
        (box.x + side * box.width / 2, box.y) for box in boxes for side in (-direction, direction)
    ]
    return [
        (start.x + direction * start.width / 2, _port_y(start, boxes[0])),
        *dict.fromkeys(waypoints),
        (end.x - direction * end.width / 2, _port_y(end, boxes[-1])),
    ]


def _port_y(node: Box, towards: Box) -> float:
    """Where an edge meets a node's side. Edges are spread a little towards their destinations."""
    max_offset = node.height / 2 - 8
    return node.y + min(max((towards.y - node.y) / 3, -max_offset), max_offset)
