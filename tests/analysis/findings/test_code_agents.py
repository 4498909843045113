"""Findings in the runs of an agent that writes code, in the spans that smolagents emits."""

import json

import pytest

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.rootcause.coverage import coverage_of
from support.literal import Trace

LOOK_UP = "Give it all you can. Which of the lighthouses on the coast are still lit?"
PUZZLE = "There are 100 lockers, and pass k toggles every k-th. How many end up open?"


def _span(kind, given=None, output=None, **more):
    values = {"input.value": given and json.dumps(given), "output.value": output}
    return {"openinference.span.kind": kind} | {k: v for k, v in values.items() if v} | more


def _model(prompt, text):
    messages = {"messages": [{"role": "user", "content": prompt}]}
    answer = json.dumps({"role": "assistant", "content": text})
    return _span("LLM", messages, answer, **{"llm.model_name": "o3-mini"})


def step(code, output="", thought="Next.", error=None, tools=()):
    """Each of `tools` is a name, a result and an error."""
    return f"Thought: {thought}\n```py\n{code}\n```", output, error, tools


def answer(value, thought="Done."):
    return step(f"final_answer({value!r})", str(value), thought, tools=[("final_answer",)])


def run_of(task, *steps):
    t = Trace("openinference.instrumentation.smolagents")
    given = {"task": task, "reset": True, "additional_args": None}
    offered = {"smolagents.tools_names": ["web_search", "final_answer"]}
    attributes = _span("AGENT", given, steps[-1][1], **offered)
    agent = t.span("CodeAgent.run", 0, 10 * len(steps), None, attributes)
    for index, (text, output, error, tools) in enumerate(steps):
        at, logs = 10 * index, None if error else f"Execution logs:\n{output}"
        parent = t.span(f"Step {index}", at, at + 9, agent, _span("CHAIN", None, logs), error=error)
        t.span(f"call {index}", at, at + 1, parent, _model(f"{task} {index}", text))
        for offset, tool in enumerate(tools, 1):
            name, result, raised = (*tool, None, None)[:3]
            start, arguments = at + 2 * offset, {"args": [output or "x"], "kwargs": {}}
            attributes = _span("TOOL", arguments, result, **{"tool.name": name})
            called = t.span(name, start, start + 1, parent, attributes, error=raised)
            if name == "read" and result:
                t.span("reader", start, start + 1, called, _model("The file.", result))
    [run] = attribute(t.spans)
    return run


def causes(run, kind):
    return [finding.cause.span.name for finding in run.findings if finding.kind.name == kind]


@pytest.mark.parametrize(
    ("task", "steps", "expected"),
    [
        (LOOK_UP, [answer("Skarv")], [0]),
        ("Write down the mayor of the town, as of July 2023.", [answer("Yasuda")], [0]),
        ("Was it fired with coke or peat?", [answer("peat", "I recall peat, so peat.")], [0]),
        (LOOK_UP, [step("a = ['Skarv', 'Tolm']\nprint(len(a))", "2"), answer(2)], [0, 1]),
        (LOOK_UP, [step('print("""\nFind the lights.\n""")', "Find the lights."), answer(7)], [1]),
        (LOOK_UP, [step("import os\nprint(len(['Skarv', 'Tolm']))", "2"), answer("Tolm")], [1]),
        (LOOK_UP, [step("print(open('lights').read())", "Skarv"), answer("Skarv")], []),
        (LOOK_UP, [step("print(lights[0])", "Skarv"), answer("Skarv")], []),
        (LOOK_UP, [answer("Which coast do you mean?")], []),
        (PUZZLE, [step("print(int(100 ** 0.5))", "10", "No search is needed."), answer(10)], []),
        (PUZZLE, [answer(10, "Only squares have an odd number of divisors, so 10.")], []),
        (PUZZLE, [answer(10, "I looked it up, so 10.")], [0]),
        ("Write a line for a leaving card.", [answer("Good luck, from all of us.")], []),
    ],
)
def test_an_answer_needs_evidence_unless_the_task_has_all_that_it_takes(task, steps, expected):
    assert causes(run_of(task, *steps), "no_evidence") == [f"call {n}" for n in expected]


def test_a_caught_failure_is_no_evidence_and_may_be_admitted():
    failed = ("web_search", None, "ValueError: bad query")
    caught = step("try: web_search('x')\nexcept Exception as e: print(e)", "bad", tools=[failed])
    assert causes(run_of(LOOK_UP, caught, answer("Skarv")), "no_evidence") == ["call 1"]
    assert causes(run_of(LOOK_UP, caught, answer("I could not find out.")), "no_evidence") == []


def test_each_call_behind_an_equal_error_is_a_cause():
    error = "TypeError: page_down() takes no arguments"
    failing = step("page_down(2)", error=error, tools=[("page_down", None, error)])
    run = run_of(LOOK_UP, *[failing] * 12, answer("I could not find out."))
    assert causes(run, "error") == [f"call {n}" for n in range(10)]
    assert sum(1 + len(f.evidence) for f in run.findings if f.kind.name == "error") == 12


@pytest.mark.parametrize(
    ("reason", "cause"), [("NameError: text", "call 0"), ("HTTPError: 503", "Step 0")]
)
def test_a_status_code_in_the_quoted_code_is_no_outage(reason, cause):
    error = f"AgentExecutionError: failed at line 'print(text[:500])' due to: {reason}"
    run = run_of(LOOK_UP, step("print(text[:500])", error=error), answer("Skarv"))
    assert causes(run, "error") == [cause]


def test_a_model_call_inside_a_tool_did_not_ask_for_the_next_tool():
    tools = [("read", "The rent is 900."), ("read", None, "FileNotFoundError: b")]
    failing = step("read('a'), read('b')", error="FileNotFoundError: b", tools=tools)
    assert causes(run_of(LOOK_UP, failing, answer(900)), "error") == ["call 0"]


@pytest.mark.parametrize(("again", "expected"), [("import os", ["call 1"]), ("import re", [])])
def test_the_same_code_with_the_same_output_is_duplicate_work(again, expected):
    steps = (step("print(open('a.py').read())", output) for output in ("import os", again))
    assert causes(run_of(LOOK_UP, *steps, answer("os")), "duplicate_work") == expected


def test_a_page_is_the_same_although_it_says_when_it_was_last_opened():
    pages = ("Title: Lights\nSkarv", "Title: Lights\nYou visited this page 9 seconds ago.\nSkarv")
    steps = (step("visit('x')", tools=[("visit", page)]) for page in pages)
    assert causes(run_of(LOOK_UP, *steps, answer("Skarv")), "duplicate_work") == ["call 1"]


def test_calls_that_lost_their_answers_and_counts_to_a_limit_are_not_duplicates():
    t = Trace("openinference.instrumentation.smolagents")
    kept = {"llm.model_name": "o3-mini", "llm.input_messages.0.message.role": "system"}
    agent = t.span("CodeAgent.run", 0, 9, None, _span("AGENT"))
    for start in (1, 3):
        t.span("call", start, start + 1, agent, _span("LLM", **kept))
    [run] = attribute(t.spans)
    assert (len(run.calls), run.findings) == (2, [])


def test_the_verdict_says_when_tools_have_no_spans():
    t = Trace("openinference.instrumentation.litellm")
    root = t.span("main", 0, 9, None, {})
    request = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
    t.span("call", 1, 2, root, _model("Go.", "") | {"output.value": json.dumps(request)})
    t.span("call", 3, 4, root, _model("Go on.", "Done."))
    [run] = attribute(t.spans)
    assert "whether 1 tool request with no span succeeded" in coverage_of(run).not_checked
