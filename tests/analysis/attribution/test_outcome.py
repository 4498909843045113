"""A run's status, and where its errors began."""

import json

from support.literal import Trace, run_of


def errors(run):
    return [
        (f.step.turn.agent, f.step.span.name, f.fails_run)
        for f in run.findings
        if f.kind.name == "error"
    ]


def test_an_error_is_counted_where_it_began_and_not_where_it_passed():
    t = Trace()
    boss = t.agent("boss", 0, 9, t.root(0, 9, error="boom"), error="boom")
    t.tool("search", 2, 3, t.agent("helper", 1, 4, boss, error="boom"), error="boom")
    run = run_of(t)
    assert (run.status, errors(run)) == ("error", [("helper", "execute_tool search", True)])
    assert [turn.errors for turn in run.turns] == [0, 1]


def test_an_error_that_the_caller_dealt_with_does_not_fail_the_run():
    t = Trace()
    t.agent("helper", 1, 4, t.agent("boss", 0, 9), error="boom")
    run = run_of(t)
    assert (run.status, errors(run)) == ("ok", [("helper", "invoke_agent helper", False)])


def test_a_later_failure_is_not_blamed_on_an_error_that_was_retried():
    t = Trace()
    agent = t.agent("a", 0, 9, error="KeyError")
    t.tool("search", 1, 2, agent, error="timeout")
    t.tool("search", 3, 4, agent)
    assert errors(run_of(t)) == [("a", "invoke_agent a", True), ("a", "execute_tool search", False)]


def test_a_worker_that_fails_unseen_fails_the_run_unless_it_is_retried():
    t = Trace()
    root = t.root(0, 9)
    plan = t.agent("plan", 0, 1, root)
    first, second = t.send(1, plan), t.send(1, plan)
    t.agent("worker", 2, 3, root, links=[first], error="boom")
    t.agent("worker", 4, 5, root, links=[second])
    assert run_of(t).status == "error"
    t.agent("worker", 6, 7, root, links=[first])
    assert run_of(t).status == "ok"


def test_an_interrupt_pauses_the_run():
    t = Trace()
    metadata = {"metadata": json.dumps({"langgraph_checkpoint_ns": "review:1"})}
    t.span(
        "review", 1, 2, t.root(0, 3), metadata, error="GraphInterrupt((Interrupt(value='ok?'),))"
    )
    run = run_of(t)
    assert (run.status, run.findings) == ("paused", [])
