"""What a step saw and produced, as `show` and the pages give it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.content import chat, decoding, layout, reprs
from hoptrace_analysis.content.copies import Copies
from hoptrace_analysis.content.events import events_of
from hoptrace_analysis.content.turn_payloads import last_words, turn_result
from hoptrace_analysis.model import Role
from hoptrace_analysis.reports.run.inspection import LAST_ANSWER
from hoptrace_cli.render.output.document import TerminalDocument
from hoptrace_cli.render.run.postmortem import print_postmortem
from hoptrace_cli.render.run.show import print_step
from support import stores
from support.literal import Trace, ns, run_of


def recorded_run(name):
    return max(attribute(stores.recorded_spans(name)), key=lambda run: len(run.steps))


def prompt_text(attributes):
    t = Trace()
    t.chat(0, 1, more=attributes)
    return layout.of_chat(chat.prompt(run_of(t).steps[0])).splitlines()


def said(role, text):
    return {"role": role, "content": text}


@pytest.mark.parametrize(
    "case",
    [
        *("agno_openinference", "crewai_openinference", "deepagents_langsmith", "haystack_native"),
        *("langfuse_langchain_priority", "langfuse_sdk", "langgraph_openinference", "mlflow_team"),
        *("langgraph_traceloop", "llamaindex_agents_as_tools", "mastra_native", "pydantic_ai_old"),
        *("pydantic_ai_native", "strands_swarm_native", "vercel_ai_native", "vercel_ai_v6"),
    ],
)
def test_a_result_is_what_was_returned_when_a_guardrail_replaced_the_answer(case):
    def returned(turn):
        return turn_result(turn, None).text.strip()

    turns = recorded_run(case).turns
    turn = next(t for t in turns if last_words(t) and last_words(t).strip() == returned(t))
    words, span = last_words(turn).strip(), turn.end_step.span
    for attributes in (span.attributes, *(event["attributes"] for event in span.events)):
        for key, value in attributes.items():
            if isinstance(value, str):
                attributes[key] = value.replace(words, "Blocked.")
    assert (last_words(turn).strip(), returned(turn)) == (words, "Blocked.")


def test_a_result_that_was_not_recorded_says_that_it_is_the_models_answer(store):
    t = Trace()
    agent = t.agent("a", 0, 3)
    t.chat(1, 2, agent, more={"output.value": json.dumps([said("assistant", "Yes.")])})
    produced = stores.fill(store, t.spans).show(agent.span_id).produced
    assert produced.select("name", "text").rows() == [(LAST_ANSWER, "Yes.")]


def test_autogens_results_and_speakers_come_from_other_spans():
    run = recorded_run("autogen_swarm_openlit")
    copies = Copies(run)
    [search] = (s for s in run.steps if s.role is Role.TOOL and s.label == "web_search")
    assert json.loads(copies.arguments(search)) == {"query": "heat pump sales 2025"}
    assert copies.result(search) == "3 results: sales up 11 percent."
    assert copies.response(search.turn) == "3 results: sales up 11 percent."
    assert copies.response(run.turns[-1]) == "Done. TERMINATE"
    speakers = [message.speaker for message in chat.prompt(search.turn.calls[0].step)]
    assert speakers == ["system", "user", "planner (user)"]


def test_a_tools_result_is_found_in_the_next_prompt_by_its_calls_id():
    t = Trace()
    agent = t.agent("a", 0, 9)
    for call_id in ("c1", "c2", "c3"):
        t.tool("find", 1, 2, agent, {"gen_ai.tool.call.id": call_id})
    results = [said("tool", f"for {each}") | {"tool_call_id": each} for each in ("c2", "c1")]
    t.chat(3, 4, agent, more={"input.value": json.dumps(results)})
    run = run_of(t)
    found = {
        c.step.span.attributes["gen_ai.tool.call.id"]: Copies(run).result(c.step)
        for c in run.calls[:3]
    }
    assert found == {"c1": "for c1", "c2": "for c2", "c3": None}


def test_the_responses_api_has_its_system_prompt_in_every_call():
    calls = [
        call.step for call in recorded_run("openai_agents_openinference").calls if call.request
    ]
    assert {chat.prompt(call)[0].role for call in calls} == {"system"}
    assert max(len(chat.prompt(call)) for call in calls) > 2


def test_each_kind_of_gap_in_a_prompt_is_marked():
    request = {"previous_response_id": "resp_1", "input": [said("user", "And Rome?")]}
    assert prompt_text({"input.value": json.dumps(request | {"instructions": "Be brief."})}) == [
        "system: Be brief.",
        "[The provider added earlier messages here, which it had kept.]",
        "user: And Rome?",
    ]
    cut = json.dumps([said("user", "Grüß dich."), said("assistant", "Good morning.")])[:-10]
    assert prompt_text({"input.value": cut}) == [
        "user: Grüß dich.",
        "assistant: Good m…",
        "[The prompt was too long to record whole, so part of it is cut.]",
    ]
    last = {f"llm.input_messages.7.message.{k}": v for k, v in said("user", "Go on.").items()}
    assert prompt_text(last) == [
        "[The span lacks 7 of the prompt's messages here.]",
        "user: Go on.",
    ]
    assert prompt_text({"input.value": json.dumps([said("user", "Hi"), said("tool", "3")])})[1] == (
        "[The span lacks the message that asked for this result.]"
    )
    assert prompt_text({"input.value": json.dumps(request | {"previous_response_id": None})}) == [
        "user: And Rome?"
    ]


def test_langchains_objects_are_decoded_at_any_depth():
    def constructed(kind, **kwargs):
        return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": kwargs}

    state = {
        "found": {"best": constructed("Document", page_content="Gebühr:\n5 €")},
        "saved": json.dumps([constructed("AIMessage", content="Hi", name="ann")]),
    }
    assert layout.of_text(json.dumps(state)).splitlines() == [
        "found:",
        "  best:",
        "    type: Document",
        "    page_content:",
        "      Gebühr:",
        "      5 €",
        "saved: ann (assistant): Hi",
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{'a': (1, None), 'b': \"it's\\n\"}", {"a": [1, None], "b": "it's\n"}),
        (
            "Note(kind=<Kind.A: 'a'>, at=date(2026, 1, 2))",
            {"type": "Note", "kind": "a", "at": "date(2026, 1, 2)"},
        ),
        ("Note(text='It was cu...", {"type": "Note", "text": "It was cu…"}),
        ("Note(text='a') is how you make one", None),
        ("Note(text='never closed'", None),
        (
            "content='a b=c' additional_kwargs={} id='1'",
            {"type": "Message", "content": "a b=c", "id": "1"},
        ),
        ("[citation needed]", None),
    ],
)
def test_a_repr_is_read_and_prose_is_not(text, value):
    assert reprs.parse(text) == value


@given(st.lists(st.sampled_from([*"[](){},:='\"\\<> ", "A", "Ab(c=", "{'", "...", "\\ud83d", "1"])))
def test_any_text_can_be_laid_out(pieces):
    text = "".join(pieces)
    for each in (text, "Ab(c=" + text, "{'role': " + text):
        assert layout.of_text(decoding.decoded_text(each)).encode() is not None


def test_an_interrupt_has_its_question_and_no_stack_trace():
    events = [
        event for step in recorded_run("langgraph_interrupt").steps for event in events_of(step)
    ]
    assert [(e.kind, json.loads(e.text)["question"]) for e in events] == [
        ("interrupt", "Publish this?")
    ]


def test_a_post_mortem_prints_an_error_of_several_lines_on_one(store, capsys):
    t = Trace()
    t.tool("save", 1, 2, t.agent("a", 0, 3, error="2 errors\nname"), error="2 errors\nname")
    print_postmortem(TerminalDocument(), stores.fill(store, t.spans).postmortem(), False)
    output = capsys.readouterr().out
    assert ("failed: 2 errors name" in output, "\\n" in output) == (True, False)


def test_show_has_stack_traces_whole_errors_and_what_is_new_in_a_prompt(store, capsys):
    def show(span, is_full):
        print_step(TerminalDocument(), db.show(span.span_id), is_full)
        return capsys.readouterr().out

    t = Trace()
    agent = t.agent("a", 0, 9)
    trace = 'Traceback (most recent call last):\n\tFile "app.py", line 3\nKeyError: 7'
    details = {
        "exception.type": "KeyError",
        "exception.message": "7",
        "exception.stacktrace": trace,
    }
    t.tool(
        "find", 2, 3, agent, events=[{"name": "exception", "time_ns": ns(2), "attributes": details}]
    )
    failed = t.tool("save", 3, 4, agent, error=f"2 errors\nname: {'x' * 600} is too long")
    prompt = [said("user", "Plan it."), said("assistant", "When?"), said("user", "In März.")]
    t.chat(0, 1, agent, more={"input.value": json.dumps(prompt[:1])})
    call = t.chat(5, 6, agent, more={"input.value": json.dumps(prompt)})
    db = stores.fill(store, t.spans)

    assert db.show(agent.span_id).events["kind"].to_list() == ["exception", "error"]
    assert 'File "app.py", line 3' in show(agent, False)
    assert "is too long" in show(failed, True)
    assert "\\" not in show(agent, True) + show(failed, True)
    short = show(call, False)
    assert "1 earlier message from the previous prompt" in short
    assert ("user: In März." in short, "Plan it." in short) == (True, False)
    assert "user: Plan it." in show(call, True)
