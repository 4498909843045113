"""The rows and tiers of a timeline's lanes."""

from hoptrace_analysis.reports.run.lanes import lanes
from support.literal import Trace, run_of


def test_overlapping_turns_get_rows_and_overlapping_calls_get_tiers():
    trace = Trace()
    root = trace.root(0, 9)
    first = trace.agent("a", 0, 4, root)
    for start in (0, 1, 2):
        trace.chat(start, start + 2, first, (start + 1, 0))
    trace.agent("a", 1, 2, root)
    trace.agent("a", 5, 6, root)
    [lane] = lanes(run_of(trace))
    assert [(len(row.turns), row.tiers) for row in lane.rows] == [(2, 2), (1, 1)]
