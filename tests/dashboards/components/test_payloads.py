"""Showing prompts and other payloads."""

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoptrace_analysis.content import chat
from hoptrace_dashboards.components.payloads import one_line, payload
from support.literal import Trace, run_of

KEYS = "role content parts type text messages tool_calls function data input name".split()  # noqa: SIM905
JSON = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["", "user", "human", "tool_use", "[{}]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
)
CALL = ("assistant", [("call", '{"q":1}', "find")], None)
RESULT = ("tool", [("result", "found", "")], None)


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
    assert prompt(request_) == [("system", [("text", "Be brief.", None)], None), CALL, RESULT]


def test_other_json_is_not_mistaken_for_a_conversation():
    assert prompt({"topic": "heat pumps", "content": "short"}) == []
    assert chat.messages([{"role": "user", "content": "Hi"}, {"score": 3}]) == []
    assert chat.messages([{"name": "Ops", "role": "admin"}]) == []


@given(JSON)
def test_any_json_can_be_shown(value):
    prompt(value)
    encoded = orjson.dumps(value).decode()
    assert payload(encoded).children
    assert len(one_line(encoded, 50)) <= 50
