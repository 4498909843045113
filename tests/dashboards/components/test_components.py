from itertools import combinations

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoptrace_analysis.content import chat
from hoptrace_analysis.reports.periods import DAY, Period, StoreStats
from hoptrace_analysis.reports.run.lanes import lanes
from hoptrace_dashboards.components.graph_layout import layered
from hoptrace_dashboards.components.payloads import gist, payload
from support.literal import ORIGIN_NS, Trace, run_of

NAMES = st.sampled_from("abcdefg")
KEYS = "role content parts type text messages tool_calls function data input name".split()  # noqa: SIM905
JSON = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["", "user", "human", "tool_use", "[{}]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
)
CALL = ("assistant", [("call", '{"q":1}', "find")])
RESULT = ("tool", [("result", "found", "")])


def prompt(value):
    trace = Trace()
    trace.chat(0, 1, more={"input.value": orjson.dumps(value).decode()})
    return chat.prompt(run_of(trace).steps[0])


@pytest.mark.parametrize(
    "request_",
    [
        {
            "system": "Be brief.",
            "messages": [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "name": "find", "input": {"q": 1}}],
                },
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "content": [{"text": "found"}]}],
                },
            ],
        },
        {
            "instructions": "Be brief.",
            "input": [
                {"type": "function_call", "name": "find", "arguments": '{"q":1}'},
                {"type": "function_call_output", "output": "found"},
            ],
        },
        {
            "config": {"system_instruction": "Be brief."},
            "contents": [
                {"role": "model", "parts": [{"function_call": {"name": "find", "args": {"q": 1}}}]},
                {"role": "user", "parts": [{"function_response": {"response": "found"}}]},
            ],
        },
    ],
    ids=["anthropic", "openai responses", "gemini"],
)
def test_a_request_is_read_as_chat(request_):
    assert prompt(request_) == [("system", [("text", "Be brief.", None)]), CALL, RESULT]


def test_what_is_no_conversation_is_not_taken_for_one():
    assert prompt({"topic": "heat pumps", "content": "short"}) == []
    assert chat.messages([{"role": "user", "content": "Hi"}, {"score": 3}]) == []
    assert chat.messages([{"name": "Ops", "role": "admin"}]) == []


@given(JSON)
def test_any_json_can_be_shown(value):
    prompt(value)
    written = orjson.dumps(value).decode()
    assert payload(written).children
    assert len(gist(written, 50)) <= 50


@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=20))
def test_nothing_in_a_graph_overlaps(edges):
    nodes = {name: (80, 40) for edge in edges for name in edge}
    layout = layered(nodes, edges, [(70, 24)] * len(edges), 30)
    boxes = [*layout.nodes.values(), *(box for route in layout.routes for box in route)]
    for a, b in combinations(boxes, 2):
        assert (
            abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > (a.height + b.height) / 2
        )


@given(st.lists(st.integers(0, 4000 * DAY), min_size=3, max_size=3).map(sorted), st.booleans())
def test_a_charts_steps_are_few_and_hold_every_run(times, is_bounded):
    first, last, now = (ORIGIN_NS + each for each in times)
    period = Period(first if is_bounded else None, None, now)
    steps = period.buckets(StoreStats(2, first, last))
    assert steps.start_ns <= first <= last < steps.start(steps.count)
    assert steps.count <= 46


def test_what_overlaps_in_a_lane_gets_rows_and_tiers():
    trace = Trace()
    root = trace.root(0, 9)
    first = trace.agent("a", 0, 4, root)
    for start in (0, 1, 2):
        trace.chat(start, start + 2, first, (start + 1, 0))
    trace.agent("a", 1, 2, root)
    trace.agent("a", 5, 6, root)
    [lane] = lanes(run_of(trace))
    assert [(len(row.turns), row.tiers) for row in lane.rows] == [(2, 2), (1, 1)]
