"""A run's question and its final answer."""

import json

import pytest

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.content import prompts
from hoptrace_analysis.content.exchange import answer_of, question_of
from support import stores
from support.literal import Trace, run_of

TASK = "Write a short brief on the 2025 heat pump market."
BRIEF = "Brief: heat pump sales grew 11 percent in 2025."
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hello, how can I help?"},
    {"role": "user", "content": "Where is my parcel?"},
]


def chat(given=None, returned=None, error=None, after=None):
    """A workflow around one agent, whose model says "In Leeds."."""
    trace = Trace()
    recorded = {"input.value": given, "output.value": returned}
    root = trace.root(0, 9, attributes={k: json.dumps(v) for k, v in recorded.items() if v})
    said = [{"role": "assistant", "content": "In Leeds."}]
    messages = {"gen_ai.input.messages": HISTORY, "gen_ai.output.messages": said}
    agent = trace.agent("support", 1, 4, root, error=error)
    trace.chat(2, 3, agent, more={key: json.dumps(value) for key, value in messages.items()})
    if after:
        trace.span("guardrail", 5, 6, root, {"output.value": json.dumps(after)})
    return trace


@pytest.mark.parametrize(
    ("case", "question", "answer"),
    [
        ("ag2_classic_two_agents", "Quiz me.", "Well done."),
        ("haystack_native", TASK, BRIEF),
        ("langgraph_traceloop", TASK, BRIEF),  # Its last model call says "FINISH".
        ("llamaindex_openinference", TASK, BRIEF),
        ("smolagents_openinference", TASK, BRIEF),
        ("vercel_ai_native", TASK, BRIEF),
        ("langsmith_failing_node", "Write a notice.", None),
        ("google_adk_native", None, None),
    ],
)
def test_a_recording_has_its_question_and_its_answer(case, question, answer):
    [run] = [run for run in attribute(stores.recorded_spans(case)) if run.is_listed]
    assert (question_of(run), answer_of(run)) == (question, answer)


@pytest.mark.parametrize(
    "given",
    [
        None,
        {"messages": HISTORY},
        {"history": HISTORY[:3], "message": "Where is my parcel?"},
        {"args": [], "kwargs": {"user_id": "u1", "query": "Where is my parcel?"}},
        {"inputs": {}, "kwargs": {"name": "LangGraph"}},
        {"history": HISTORY[:3], "user_id": "u1", "words": "Where is my parcel?"},
        {"system_prompt": "Be brief."},
        {"ticket_id": "T-1"},
        {"customer": "u1", "locale": "en"},
    ],
)
def test_the_question_is_the_newest_message_of_the_user(given):
    assert question_of(run_of(chat(given))) == "Where is my parcel?"


def test_an_abridged_prompt_still_gives_the_question():
    trace = chat()
    trace.spans[-1] = prompts.abridged(trace.spans[-1])
    assert question_of(run_of(trace)) == "Where is my parcel?"


@pytest.mark.parametrize(
    ("returned", "after", "answer"),
    [
        (None, None, "In Leeds."),
        ("I cannot say.", None, "I cannot say."),
        ({"draft": "In Leeds.", "answer": "I cannot say."}, None, "I cannot say."),
        ({"answer": 42, "message": "ok"}, None, "42"),
        ({"error": "quota"}, None, "error: quota"),
        ({"topic": "parcels", "draft": "In Leeds."}, None, "In Leeds."),
        ({"draft": "In Leeds.", "safe": "No."}, {"safe": "No."}, "draft: In Leeds.\nsafe: No."),
    ],
)
def test_the_answer_is_what_the_run_returned(returned, after, answer):
    assert answer_of(run_of(chat(returned=returned, after=after))) == answer


def test_a_value_that_is_nested_too_deeply_is_passed_over():
    trace, deep = chat(), "[" * 600 + "]" * 600
    trace.spans[0].attributes["input.value"] = f'[{{"role": "user", "content": {deep}}}]'
    assert question_of(run_of(trace)) == "Where is my parcel?"


def test_a_failed_turn_has_no_answer():
    assert answer_of(run_of(chat(error="ValueError: refused"))) is None
