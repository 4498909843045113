"""Places a directed graph from left to right, in the manner of Sugiyama.

Nodes take every other column. An edge has a waypoint in each column that it crosses, so it runs
through no node, and its label has a place of its own.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

Size = tuple[float, float]
_GAP_X, _GAP_Y = 26, 16
_SWEEPS = 8


class Box(NamedTuple):
    x: float  # Of its middle.
    y: float
    width: float
    height: float


class Layout(NamedTuple):
    nodes: dict[str, Box]
    # For each edge, its waypoints from left to right. The first holds its label.
    routes: list[list[Box]]
    width: float
    height: float


def layered(nodes: Mapping[str, Size], edges: Sequence[tuple[str, str]], label: Size) -> Layout:
    """`nodes` are in the order in which work reaches them, which settles what points back."""
    ranks = _ranks(list(nodes), edges)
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
            sizes[waypoint] = label if waypoint[1] == crossed[0] else (0, 6)
            columns[waypoint[1]].append(waypoint)
        for a, b in pairwise([left, *chains[-1], right]):
            neighbours[a].append(b)
            neighbours[b].append(a)
    ordered = [columns[n] for n in sorted(columns)]
    ys = _heights(ordered, sizes, neighbours)
    top = min(y - sizes[item][1] / 2 for item, y in ys.items())
    boxes, x = {}, 0.0
    for column in ordered:
        width = max(sizes[item][0] for item in column)
        for item in column:
            own = sizes[item][0] if item in nodes else width
            boxes[item] = Box(x + width / 2, ys[item] - top, own, sizes[item][1])
        x += width + _GAP_X
    return Layout(
        {node: boxes[node] for node in nodes},
        [[boxes[waypoint] for waypoint in chain] for chain in chains],
        x - _GAP_X,
        max(box.y + box.height / 2 for box in boxes.values()),
    )


def _ranks(nodes: list[str], edges: Sequence[tuple[str, str]]) -> dict[str, int]:
    """The longest way to each node, with the edges that would close a cycle turned round."""
    onward: dict[str, list[str]] = defaultdict(list)
    for a, b in sorted(edges, key=lambda edge: nodes.index(edge[1])):
        onward[a].append(b)
    before: dict[str, set[str]] = {}

    def visit(node: str, trail: tuple[str, ...]) -> None:
        before[node] = set()
        for after in onward[node]:
            if after in trail:
                before[node].add(after)
            elif after != node:
                if after not in before:
                    visit(after, (*trail, node))
                before[after].add(node)

    for node in nodes:
        if node not in before:
            visit(node, ())
    ranks: dict[str, int] = {}
    for node in TopologicalSorter(before).static_order():
        ranks[node] = max((ranks[each] + 1 for each in before[node]), default=0)
    return ranks


def _heights(
    columns: list[list[Hashable]],
    sizes: Mapping[Hashable, Size],
    neighbours: Mapping[Hashable, list[Hashable]],
) -> dict[Hashable, float]:
    """Each is drawn towards its neighbours, column by column, there and back."""
    ys: dict[Hashable, float] = {}
    for sweep in range(_SWEEPS):
        for column in reversed(columns) if sweep % 2 else columns:
            wishes = {
                item: fmean([ys[n] for n in neighbours[item] if n in ys] or [0]) for item in column
            }
            column.sort(key=wishes.__getitem__)
            ys.update(_spread(column, wishes, sizes))
    return ys


def _spread(
    column: list[Hashable], wishes: Mapping[Hashable, float], sizes: Mapping[Hashable, Size]
) -> dict[Hashable, float]:
    """As near to their wishes as they can be without touching, by pooling adjacent violators."""
    offsets = [0.0]
    for above, below in pairwise(column):
        offsets.append(offsets[-1] + (sizes[above][1] + sizes[below][1]) / 2 + _GAP_Y)
    pools: list[list[float]] = []
    for item, offset in zip(column, offsets, strict=True):
        pools.append([wishes[item] - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    bases = [fmean(pool) for pool in pools for _ in pool]
    return {item: base + offset for item, base, offset in zip(column, bases, offsets, strict=True)}
