"""No detector decides by what something is called."""

import contextlib
import contextvars
import json

import pytest

import hoptrace
from support.agents import act, think
from support.conversations import findings
from support.faults import answer, chain, kinds, suspects
from support.literal import Trace


@pytest.mark.parametrize("name", ["apollo", "poller", "heartbeat", "zeus"])
def test_an_agents_name_does_not_make_it_idle(traced, name):
    act(name, think)
    assert kinds(traced().postmortem()) == []


@pytest.mark.parametrize("ids", [(1, 2, 3), (0, 1, 2), (107, 311, 95), ("a", "b", "c")])
@pytest.mark.parametrize("field", ["id", "round"])
def test_work_on_three_different_items_is_no_loop(traced, ids, field):
    refund = hoptrace.agent("refunder")(lambda order: "refunded")
    act("boss", lambda: [refund({field: each, "reason": "damaged"}) for each in ids])
    assert kinds(traced().postmortem()) == []


@pytest.mark.parametrize("field", ["id", "round", "runde"])
def test_the_same_draft_with_a_counter_is_a_loop(traced, field):
    review = hoptrace.agent("critic")(lambda draft: "Again.")
    act("writer", lambda: [review({field: n, "text": answer("A draft.")}) for n in range(4)])
    assert kinds(traced().postmortem()) == [("loop", "writer")]


@pytest.mark.parametrize("key", ["current_balance", "status", "balance"])
def test_a_stale_read_of_any_key(traced, key):
    board = hoptrace.State()
    with hoptrace.run():
        outside = contextvars.copy_context()
        act("opener", lambda: board.update({key: 100}))

        @hoptrace.agent
        def payer():
            board[key]
            outside.run(act, "bank", lambda: board.update({key: board[key] - 80}))
            think()

        payer()
    assert kinds(traced().postmortem()) == [("stale_read", "payer")]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("Error: my card was declined", []),
        ({"body": "Error: my card was declined"}, []),
        ("Error: rate limit exceeded", [("malformed_payload", "planner")]),
    ],
)
def test_a_customers_complaint_is_no_error_message(traced, payload, expected):
    with hoptrace.run():
        chain(payload, think)
    assert kinds(traced().postmortem()) == expected


@pytest.mark.parametrize(("tokens", "count"), [((148, 257, 287), 0), ((148, 148, 148), 1)])
def test_prompts_recorded_only_in_part_are_not_duplicates(tokens, count):
    t = Trace()
    agent, prompt = t.agent("a", 0, 9), json.dumps([{"role": "system", "content": "Be brief."}])
    for at, each in enumerate(tokens):
        t.chat(at, at + 1, agent, (each, 5), more={"gen_ai.input.messages": prompt})
    assert findings(t.spans) == [("duplicate_work", "a")] * count


def test_the_bad_input_is_blamed_before_the_step_that_reacted_to_it(traced):
    researcher = hoptrace.agent("researcher")(lambda task: json.loads(answer("{}", prompt=task)))
    writer = hoptrace.agent("writer")(lambda facts: facts["total"])
    with contextlib.suppress(KeyError), hoptrace.run():
        writer(researcher(act("planner", lambda: "Look at {order}")))
    report = traced().postmortem()
    assert suspects(report) == ["planner", "researcher", "writer"]
    assert "high" not in report.suspects["confidence"]
