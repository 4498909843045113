"""A layered (Sugiyama) layout of a directed graph, from left to right.

Nodes take every other column. An edge has a waypoint in each column that it crosses, so it runs
through no node, and there is room for its label.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

Size = tuple[float, float]
_GAP_Y = 34
# The waypoints of one edge attract each other this much more strongly, which straightens it.
_STRAIGHTENING_WEIGHT = 8
_SWEEPS = 24


class Box(NamedTuple):
    x: float  # `x` and `y` are the box's centre.
    y: float
    width: float
    height: float

    def transposed(self) -> "Box":
        return Box(self.y, self.x, self.height, self.width)


class Layout(NamedTuple):
    nodes: dict[str, Box]
    # For each edge, its waypoints from left to right. The first holds its label.
    routes: list[list[Box]]
    width: float
    height: float


def layered_layout(
    nodes: Mapping[str, Size], edges: Sequence[tuple[str, str]], labels: Sequence[Size], gap: float
) -> Layout:
    """Lay out a graph, given the sizes of its nodes and of its edges' labels.

    `nodes` must be in the order in which work reaches them, which decides the edges that point
    backwards.
    """
    ranks = _assign_ranks(list(nodes), edges)
    sizes: dict[Hashable, Size] = dict(nodes.items())
    columns: dict[int, list[Hashable]] = defaultdict(list)
    for node in nodes:
        columns[2 * ranks[node]].append(node)
    neighbours: dict[Hashable, list[Hashable]] = defaultdict(list)
    chains = []
    for index, ends in enumerate(edges):
        left, right = sorted(ends, key=ranks.__getitem__)
        crossed = range(2 * ranks[left] + 1, max(2 * ranks[right], 2 * ranks[left] + 2))
        chains.append([(index, column) for column in crossed])
        for waypoint in chains[-1]:
            sizes[waypoint] = labels[index] if waypoint[1] == crossed[0] else (0, 0)
            columns[waypoint[1]].append(waypoint)
        for a, b in pairwise([left, *chains[-1], right]):
            for end, other in ((a, b), (b, a)):
                if end not in nodes:
                    neighbours[end] += [other] * (1 if other in nodes else _STRAIGHTENING_WEIGHT)
                elif len(crossed) == 1:  # A long edge goes round the nodes, and moves none.
                    neighbours[end].append(other)
    ordered = [columns[n] for n in sorted(columns)]
    ys = _assign_y(ordered, sizes, neighbours)
    for chain in chains:  # An edge that passes outside everything else can be straight.
        for side, outermost in ((0, min), (-1, max)):
            if all(columns[waypoint[1]][side] == waypoint for waypoint in chain):
                ys.update(dict.fromkeys(chain, outermost(ys[waypoint] for waypoint in chain)))
    boxes = _place_boxes(ordered, sizes, ys, gap)
    return Layout(
        {node: boxes[node] for node in nodes},
        [[boxes[waypoint] for waypoint in chain] for chain in chains],
        max(box.x + sizes[item][0] / 2 for item, box in boxes.items()),
        max(box.y + box.height / 2 for box in boxes.values()),
    )


def _place_boxes(
    columns: list[list[Hashable]],
    sizes: Mapping[Hashable, Size],
    ys: Mapping[Hashable, float],
    gap: float,
) -> dict[Hashable, Box]:
    """Give each item its box. A waypoint is as wide as the nodes in its column."""
    top = min(y - sizes[item][1] / 2 for item, y in ys.items())
    boxes, x = {}, 0.0
    for column in columns:
        width = max(sizes[item][0] for item in column)
        waypoint_width = width if any(isinstance(item, str) for item in column) else 0
        for item in column:
            item_width = sizes[item][0] if isinstance(item, str) else waypoint_width
            boxes[item] = Box(x + width / 2, ys[item] - top, item_width, sizes[item][1])
        x += width + gap
    return boxes


def _assign_ranks(nodes: list[str], edges: Sequence[tuple[str, str]]) -> dict[str, int]:
    """Rank each node by the longest path to it. An edge that would close a cycle is reversed."""
    reached = nodes[:1]
    for node in reached:  # The list grows during the loop, which makes this breadth-first.
        reached += [n for n in nodes if (node, n) in edges and n not in reached]
    positions = {node: position for position, node in enumerate(dict.fromkeys([*reached, *nodes]))}
    ancestors: dict[str, set[str]] = {node: set() for node in nodes}
    for a, b in sorted(edges, key=lambda edge: positions[edge[0]]):
        first, second = (b, a) if b in ancestors[a] else (a, b)
        for node, earlier in ancestors.items() if a != b else ():
            if node == second or second in earlier:
                earlier |= {first, *ancestors[first]}
    ranks: dict[str, int] = {}
    for node in TopologicalSorter(ancestors).static_order():
        ranks[node] = max((ranks[ancestor] + 1 for ancestor in ancestors[node]), default=0)
    return ranks


def _assign_y(
    columns: list[list[Hashable]],
    sizes: Mapping[Hashable, Size],
    neighbours: Mapping[Hashable, list[Hashable]],
) -> dict[Hashable, float]:
    """Move each item towards its neighbours, sweeping over the columns in alternate directions."""
    ys: dict[Hashable, float] = {}
    for sweep in range(_SWEEPS):
        for column in reversed(columns) if sweep % 2 else columns:
            targets = {
                item: fmean([ys[n] for n in neighbours[item] if n in ys] or [ys.get(item, 0)])
                for item in column
            }
            column.sort(key=targets.__getitem__)
            ys.update(_resolve_overlaps(column, targets, sizes))
    return ys


def _resolve_overlaps(
    column: list[Hashable], targets: Mapping[Hashable, float], sizes: Mapping[Hashable, Size]
) -> dict[Hashable, float]:
    """Place a column's items as near to their targets as they can be without touching.

    This is the pool-adjacent-violators algorithm.
    """
    offsets = [0.0]
    for above, below in pairwise(column):
        heights = sizes[above][1], sizes[below][1]
        offsets.append(offsets[-1] + sum(heights) / 2 + min(_GAP_Y, 12 + min(heights) * 0.6))
    pools: list[list[float]] = []
    for item, offset in zip(column, offsets, strict=True):
        pools.append([targets[item] - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    bases = [fmean(pool) for pool in pools for _ in pool]
    return {item: base + offset for item, base, offset in zip(column, bases, offsets, strict=True)}
