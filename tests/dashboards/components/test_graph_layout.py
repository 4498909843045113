"""The layout of the team graph."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from hoptrace_dashboards.components.graph_layout import layered_layout

NAMES = st.sampled_from("abcdefg")


@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=20))
def test_nothing_in_a_graph_overlaps(edges):
    nodes = {name: (80, 40) for edge in edges for name in edge}
    layout = layered_layout(nodes, edges, [(70, 24)] * len(edges), 30)
    boxes = [*layout.nodes.values(), *(box for route in layout.routes for box in route)]
    for a, b in combinations(boxes, 2):
        assert (
            abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > (a.height + b.height) / 2
        )
