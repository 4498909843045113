"""The team as a graph."""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hoptrace_analysis.model import ENTRY
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.parts import words
from hoptrace_dashboards.parts.layering import Box, layered
from hoptrace_dashboards.visit import Visit

_LABEL = (70, 24)
_CHARACTER, _LINE, _WIDEST = 7.6, 18, 24
_MARGIN, _HEAD = 10, 10
_THICKEST = 11
_SMALLEST_SCALE = 0.75


class Edge(NamedTuple):
    sender: str
    receiver: str
    channel: str
    weight: float
    label: str
    url: str
    tip: Content
    is_chosen: bool


def graph(visit: Visit, edges: Sequence[Edge], kind: str) -> Node:
    agents = {name for edge in edges for name in (edge.sender, edge.receiver)}
    order = sorted(agents, key=lambda name: (name != ENTRY, visit.palette.place(name), name))
    sizes = {name: _size(name) for name in order}
    layout = layered(sizes, [(edge.sender, edge.receiver) for edge in edges], _LABEL)
    heaviest = max(edge.weight for edge in edges) or 1
    drawn = [
        _edge(edge, layout.nodes, route, edge.weight / heaviest, visit.palette[edge.sender])
        for edge, route in zip(edges, layout.routes, strict=True)
    ]
    nodes = (_node(visit, name, box) for name, box in layout.nodes.items())
    width, height = layout.width + 2 * _MARGIN, layout.height + 2 * _MARGIN
    picture = el(
        "svg.graph",
        reversed(drawn),
        nodes,
        kind=kind,
        viewBox=f"{-_MARGIN} {-_MARGIN} {width:.0f} {height:.0f}",
        style=f"max-width:{width * 1.25:.0f}px;min-width:{width * _SMALLEST_SCALE:.0f}px",
        aria_label="Agents, and the handoffs between them",
    )
    return el(".scrolls", picture)


def _size(agent: str) -> tuple[float, float]:
    name = words.name(agent)
    cells = sum(
        1.8 if unicodedata.east_asian_width(c) in "WF" else 1 + c.isupper() / 5 for c in name
    )
    lines = 1 if cells <= _WIDEST else int(cells / (_WIDEST - 4)) + 1
    return max(min(cells, _WIDEST) * _CHARACTER + 30, 70), lines * _LINE + 22


def _node(visit: Visit, agent: str, box: Box) -> Node:
    href = None if agent == ENTRY else visit.address.to("agents", agent=agent)
    return el(
        "foreignObject",
        el("a.node", words.name(agent), href=href, style=words.tinted(visit, agent)),
        x=round(box.x - box.width / 2),
        y=round(box.y - box.height / 2),
        width=round(box.width),
        height=round(box.height),
    )


def _edge(edge: Edge, nodes: dict[str, Box], route: list[Box], weight: float, colour: str) -> Node:
    start, end, label = nodes[edge.sender], nodes[edge.receiver], route[0]
    way = -1 if end.x < start.x else 1
    points = [(start.x + way * start.width / 2, _port(start, route[::way][0]))]
    for box in route[::way]:
        points += [(box.x - way * box.width / 2, box.y), (box.x + way * box.width / 2, box.y)]
    if start is end:  # To itself: out to its label and back.
        way = -1
        points = [(points[0][0], points[0][1] - 7), (label.x, label.y - 7), (label.x, label.y + 7)]
    tip = end.x - way * end.width / 2, _port(end, route[::way][-1]) + 7 * (start is end)
    thickness = 1.25 + (_THICKEST - 1.25) * weight
    half = 4 + thickness / 2
    neck = tip[0] - way * _HEAD, tip[1]
    d = "M{:.1f} {:.1f}".format(*points[0]) + "".join(
        f"C{(x1 + x2) / 2:.1f} {y1:.1f} {(x1 + x2) / 2:.1f} {y2:.1f} {x2:.1f} {y2:.1f}"
        for (x1, y1), (x2, y2) in pairwise([*points, neck])
    )
    head = f"M{tip[0]:.1f} {tip[1]:.1f}l{-way * _HEAD} {-half:.1f}v{2 * half:.1f}z"
    width = len(edge.label) * 6.4 + 14
    states = {edge.channel: True, "chosen": edge.is_chosen, "idle": not edge.weight}
    return el(
        "a.edge",
        el("path.grip", d=d),
        el("path.line", d=d, stroke_width=f"{thickness:.1f}"),
        el("path.point", d=head),
        el("rect", x=label.x - width / 2, y=label.y - 10, width=width, height=20, rx=10),
        el("text", edge.label, x=label.x, y=label.y),
        kind=" ".join(name for name, holds in states.items() if holds),
        href=edge.url,
        tip=edge.tip,
        style=f"--agent:{colour}",
    )


def _port(node: Box, towards: Box) -> float:
    """Edges leave a node's side a little apart, each towards where it goes."""
    reach = node.height / 2 - 8
    return node.y + min(max((towards.y - node.y) / 3, -reach), reach)
