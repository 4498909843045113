"""What is new in a loop's prompt, and recovering the messages that the shim left out of it."""

import json

import pytest

from hoptrace._capture import mask_prompt
from hoptrace._capture.scrub import scrub_attributes
from hoptrace_analysis.reports.run.prompt_changes import prompt_changes
from hoptrace_analysis.reports.run.prompt_gaps import recover_gap
from support.literal import Trace, run_of

OPENING = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]


def history(count):
    return OPENING + [{"role": "user", "content": f"Step {n}. {'é ' * 20}"} for n in range(count)]


def last_call(prompts, has_turn_each=False):
    """The arguments for the last of these calls. No span is abridged, so nothing is queried."""
    trace = Trace()
    root = trace.root(0, len(prompts))
    turn = None if has_turn_each else trace.agent("a", 0, len(prompts), root)
    for at, prompt in enumerate(prompts):
        recorded = scrub_attributes({"gen_ai.input.messages": json.dumps(prompt)})
        trace.chat(
            at,
            at + 1,
            turn or trace.agent("a", at, at + 1, root),
            more=json.loads(json.dumps(recorded)),
        )
    run = run_of(trace)
    return None, run, run.calls[-1].step


def stretches(*prompts, **options):
    changes = prompt_changes(*last_call(prompts, **options))
    return [(each.kind, len(each.messages)) for each in changes.stretches]


@pytest.mark.parametrize("has_turn_each", [False, True])
def test_appended_messages_are_new(has_turn_each):
    found = stretches(history(1), history(3), history(5), has_turn_each=has_turn_each)
    assert found == [("repeated", 5), ("new", 2)]


def test_an_edited_message_is_new_and_a_sliding_window_is_not():
    edited = [{"role": "system", "content": "It is noon."}, *history(6)[4:]]
    assert stretches(history(5), edited) == [("new", 1), ("repeated", 3), ("new", 1)]
    assert stretches(history(2)) == [("new", 4)]


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(mask_prompt, "MAX_PROMPT_CHARS", 1200)


def test_a_gap_is_filled_from_several_earlier_calls(short_limit):
    arguments = last_call([history(count) for count in range(0, 41, 2)])
    [gap] = [each for each in prompt_changes(*arguments).stretches if each.kind == "gap"]
    count = gap.messages[0].left_out
    recovered = recover_gap(*arguments)
    assert count > 30
    assert recovered.is_confirmed
    assert [m.parts[0].text for m in recovered.messages] == [
        message["content"] for message in history(count)[2:]
    ]


def test_a_gap_is_not_filled_with_what_the_call_did_not_send(short_limit):
    edited = history(20)
    edited[3] = {"role": "user", "content": "(cleared)"}
    assert recover_gap(*last_call([*map(history, range(20)), edited])) is None
    assert recover_gap(*last_call([history(2), history(19), history(20)])) is None
    assert recover_gap(*last_call([history(20)])) is None


def test_a_masked_prompt_cannot_confirm_its_gap(short_limit):
    secret = {"role": "user", "content": "My key is sk-ant-api03-" + "aB3" * 15}
    prompts = [[*OPENING, secret, *history(count)[2:]] for count in range(20)]
    recovered = recover_gap(*last_call(prompts))
    assert recovered.messages[0].parts[0].text == "My key is [redacted]"
    assert not recovered.is_confirmed
