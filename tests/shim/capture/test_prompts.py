"""A prompt keeps every message, cuts each singly, and past its limit loses only the middle."""

import dataclasses
import json
import tracemalloc

import anthropic
import openai
import pytest
from opentelemetry import trace

import hoptrace
from hoptrace._capture import message_cache, prompts
from hoptrace._capture.mask_prompt import MAX_PROMPT_CHARS
from hoptrace._capture.prompts import capture_prompt
from hoptrace._capture.serialize import MAX_CHARS, capture
from support import processes
from support.pages import render_page, texts

KEY = "sk-" + "a1B2" * 10
SYSTEM = {"role": "system", "content": "Be brief."}
INPUT, CUT = "hoptrace.input", "hoptrace.input.cut"


def history(count, chars=3000):
    roles = ("user", "assistant")
    return [
        {"role": roles[n % 2], "content": f"Step {n}. " + "word " * (chars // 5)}
        for n in range(count)
    ]


def manual(prompt):
    with hoptrace.llm("gpt-4.1", prompt=prompt) as call:
        call.usage(1, 1)


def other_library(messages):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}
    trace.get_tracer("other").start_span("chat", attributes=attributes).end()


STYLES = {
    "chat": lambda messages: openai.OpenAI().chat.completions.create(
        model="gpt-4o-mini", messages=[SYSTEM, *messages]
    ),
    "responses": lambda messages: openai.OpenAI().responses.create(
        model="gpt-4o-mini", instructions=SYSTEM["content"], input=messages
    ),
    "anthropic": lambda messages: anthropic.Anthropic().messages.create(
        model="claude-haiku-4-5", system=SYSTEM["content"], messages=messages, max_tokens=50
    ),
    "llm": lambda messages: manual([SYSTEM, *messages]),
    "llm request": lambda messages: manual({"messages": messages, "system": SYSTEM["content"]}),
    "other library": lambda messages: other_library([SYSTEM, *messages]),
}


def stored_prompts(db):
    """The text of each call's prompt, and whether it is marked as cut."""
    rows = db.sql("select attributes from spans order by start_ns")
    return [
        (each[key], CUT in each)
        for each in map(json.loads, rows["attributes"])
        for key in (INPUT, "input.value", "gen_ai.input.messages")
        if key in each
    ]


def messages_in(text):
    prompt = json.loads(text)
    found = prompt if isinstance(prompt, list) else prompt.get("messages") or prompt["input"]
    return [message for message in found if message != SYSTEM]


def recorded(prompt):
    return json.loads(capture_prompt(prompt)[INPUT])


@pytest.mark.parametrize("style", STYLES)
def test_each_call_has_all_its_messages_and_each_is_masked_once(traced, server, style):
    seen = []
    hoptrace.init(redact=lambda text: seen.append(text) or text.replace("Ada", "A."))
    messages = history(60)
    messages[40]["content"] = f"Ada has {KEY}"
    for count in (57, 59):
        STYLES[style](messages[:count])
    (first, _), (second, is_cut) = stored_prompts(traced())
    messages[40]["content"] = "A. has [redacted]"
    assert (messages_in(first), messages_in(second)) == (messages[:57], messages[:59])
    assert (is_cut, sum("Step 30." in text for text in seen)) == (False, 1)
    # The store keeps a message once only if its text is the same in each call.
    assert second.startswith(first[: first.index("Step 56.")])


@pytest.mark.parametrize("style", STYLES)
def test_past_the_limit_only_the_middle_is_left_out(traced, server, style):
    messages = history(61, 30_000)
    STYLES[style](messages)
    [(text, is_cut)] = stored_prompts(traced())
    task, gap, *newest = messages_in(text)
    assert (task, newest) == (messages[0], messages[-len(newest) :])
    assert gap == {"role": "hoptrace", "content": f"[cut: {60 - len(newest)} messages left out]"}
    assert (is_cut, "Be brief." in text) == (True, True)
    assert MAX_PROMPT_CHARS - MAX_CHARS < len(text) <= MAX_PROMPT_CHARS


@pytest.mark.parametrize("style", STYLES)
def test_a_message_edited_between_calls_is_recorded_as_it_now_is(traced, server, style):
    part = {"type": "text", "text": "before"}
    messages = [{"role": "user", "content": [part]}]
    STYLES[style](messages)
    part["text"] = "after"
    STYLES[style](messages)
    contents = [messages_in(text)[0]["content"] for text, _ in stored_prompts(traced())]
    assert [each[0]["text"] for each in contents] == ["before", "after"]


def test_edits_to_objects_and_between_equal_numbers_are_seen(traced):
    @dataclasses.dataclass
    class Message:
        content: object

    message = Message("text")
    for value in ("text", 1, True, 1.0, [1], {"1": None}):
        message.content = value
        assert json.dumps(recorded([message])) == json.dumps([{"content": value}])


def test_a_message_is_serialised_once(traced, monkeypatch):
    seen, serialize = [], prompts.serialize_whole
    monkeypatch.setattr(prompts, "serialize_whole", lambda m: seen.append(m) or serialize(m))
    for count in range(1, 21):
        capture_prompt(history(count))
    assert seen == history(20)


@pytest.mark.parametrize("filler", ["word ", '"\n', "é😀"])
@pytest.mark.parametrize("repeats", [20_000, 200_000])
def test_a_long_message_keeps_both_ends_and_its_other_fields(traced, filler, repeats):
    long = {"role": "tool", "content": f"start {filler * repeats} {KEY} end", "tool_call_id": "c1"}
    attributes = capture_prompt([long, SYSTEM])
    cut, after = json.loads(attributes[INPUT])
    start, end = cut["content"].split("…[cut]…")
    assert (start[:5], end[-14:], cut["tool_call_id"]) == ("start", "[redacted] end", "c1")
    assert (after, attributes[CUT]) == (SYSTEM, True)
    assert MAX_CHARS * 0.9 < len(attributes[INPUT]) < MAX_CHARS + 100


def test_a_cut_leaves_no_part_of_a_key(traced):
    for shift in range(0, len(KEY), 7):
        text = "." * shift + f" {KEY}" * 3000
        assert "a1B2" not in capture_prompt([{"role": "user", "content": text}])[INPUT]


def test_a_prompt_of_plain_text_keeps_both_ends(traced):
    text = capture_prompt(f"start {'word ' * 100_000} end")[INPUT]
    assert (text[:5], text[-3:], len(text) <= MAX_CHARS) == ("start", "end", True)


def test_many_tools_push_out_neither_the_system_prompt_nor_the_messages(traced):
    tools = [{"name": f"tool{n}", "description": "word " * 100} for n in range(2000)]
    kept = recorded({"tools": tools, "system": "Be brief.", "messages": history(3)})
    assert (kept["system"], kept["messages"]) == ("Be brief.", history(3))
    assert kept["tools"][-1] == "[cut: 2000 in all]"


@pytest.mark.parametrize(
    "prompt",
    [
        [],
        list(range(30_000)),
        ["password", "hunter2"],
        [("system", "Be brief."), ("user", f"use {KEY}")],
        {"api_key": "opaque", "messages": [SYSTEM | {"password": 1234}]},
        {"credentials": {"messages": [SYSTEM]}},
        {"question": "Why?"},
        object(),
    ],
    ids=lambda prompt: type(prompt).__name__,
)
def test_a_short_or_unusual_prompt_is_captured_as_any_value_is(traced, prompt):
    assert capture_prompt(prompt) == capture(INPUT, prompt)


def test_without_content_a_prompt_has_only_its_size_and_digest(traced):
    hoptrace.init(capture_content=False)
    assert capture_prompt(history(50)) == capture(INPUT, history(50))


def test_a_mask_that_breaks_one_message_leaves_the_prompt_valid(traced):
    hoptrace.init(redact=r"PIN \S+")
    first, second = recorded([{"role": "user", "content": "PIN 1234"}, SYSTEM])
    assert (first["role"], "1234" in first["content"], second) == ("user", False, SYSTEM)


def test_a_rule_that_withholds_a_text_withholds_the_whole_prompt(traced):
    hoptrace.init(redact=lambda text: "[hidden]" if "Step 1." in text else text)
    assert capture_prompt(history(3))[INPUT] == "[hidden]"


@pytest.mark.warns
def test_a_rule_that_fails_once_withholds_only_that_prompt(traced):
    failures = [1]
    hoptrace.init(redact=lambda text: failures.pop() if failures and "Step" in text else text)
    assert capture_prompt(history(3))[INPUT] == "[redacted]"
    assert recorded(history(3)) == history(3)


def test_new_rules_apply_to_messages_that_were_seen_before(traced):
    recorded([SYSTEM])
    hoptrace.init(redact="brief")
    assert recorded([SYSTEM])[0]["content"] == "Be [redacted]."


@pytest.mark.parametrize(("count", "chars"), [(5000, 10), (300, 20_000)])
def test_the_caches_memory_is_bounded(traced, monkeypatch, count, chars):
    monkeypatch.setattr(message_cache, "_MAX_BYTES", 2**20)
    tracemalloc.start()
    try:
        for number in range(count):
            capture_prompt([{"role": "user", "content": f"{number} {'x ' * chars}"}])
        assert tracemalloc.get_traced_memory()[0] < 1.25 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("style", ["llm", "anthropic"])
def test_show_and_the_page_say_where_messages_were_left_out(traced, server, store, style):
    hoptrace.agent("a")(lambda: STYLES[style](history(201, 10_000)) and None)()
    span_id = traced().sql("select span_id from calls").item()
    notice = "102 messages left out here: the prompt was too long to record"
    shown = processes.hoptrace("show", span_id, "--store", store).stdout
    before, after = shown.split(notice)
    assert ("Step 0." in before, "Step 103." in before, "Step 103." in after) == (True, False, True)
    assert "messages, from user\n  │ Step 200." in after
    page = render_page(store, f"/postmortem?span={span_id}")
    assert texts(page, "chat", "placeholder")[0] == notice
    starts = [text[:9] for text in texts(page, "step", "chat-text")]
    assert (starts[:2], "Step 200." in starts) == (["Be brief.", "Step 0. w"], True)
