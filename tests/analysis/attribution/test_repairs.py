"""Broken traces give usable runs that say what was repaired."""

import dataclasses

import pytest

from support.literal import Trace, costs, path, run_of, runs_of


def repairs(run):
    return [repair.kind for repair in run.repairs]


def test_a_missing_root():
    t = Trace()
    root = t.root(0, 9)
    t.chat(1, 2, t.agent("a", 1, 3, root))
    t.agent("b", 5, 8, root)
    t.spans.remove(root)
    run = run_of(t)
    assert (run.status, repairs(run)) == ("incomplete", ["missing_parent"] * 2)
    assert path(run) == [("a", 2), ("a>b", 2), ("b", 3)]
    assert [finding.kind.name for finding in run.findings] == ["incomplete_trace"]


def test_a_call_whose_agent_is_missing_still_names_it():
    t = Trace()
    agent = t.agent("a", 0, 9)
    t.chat(1, 2, agent, more={"gen_ai.agent.name": "a"})
    t.chat(3, 4, agent, more={"gen_ai.agent.name": "a"})
    t.spans.remove(agent)
    run = run_of(t)
    assert ([turn.agent for turn in run.turns], costs(run)) == (["a"], {"(entry)>a": 4})


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_cycle_of_parents(length):
    t = Trace()
    first = last = t.agent("a0", 0, 20)
    for depth in range(1, length):
        last = t.agent(f"a{depth}", depth, 20 - depth, last)
    t.chat(8, 9, last)
    first.parent_span_id = last.span_id
    run = run_of(t)
    assert (repairs(run), len(run.turns), sum(costs(run).values())) == (["cycle"], length, 2)
    assert run.repairs[0].step.span is first


def test_an_end_before_its_start():
    t = Trace()
    t.chat(5, 2, t.agent("a", 0, 9))
    run = run_of(t)
    assert (repairs(run), run.status, path(run)) == (["ends_early"], "ok", [("a", 9)])


def test_a_missing_start_does_not_make_the_run_decades_long():
    t = Trace()
    t.chat(1, 2, t.agent("a", 0, 9)).start_ns = 0
    run = run_of(t)
    assert (repairs(run), path(run)) == (["no_start"], [("a", 9)])


def test_a_start_record_stands_in_until_the_span_ends():
    t = Trace()
    agent = t.agent("a", 0, 9)
    t.chat(1, 4, agent)
    t.spans[0] = dataclasses.replace(agent, end_ns=0)
    run = run_of(t)
    assert (run.status, path(run)) == ("incomplete", [("a", 4)])
    for position in (0, 2):
        t.spans.insert(position, agent)
        assert (run_of(t).status, path(run_of(t))) == ("ok", [("a", 9)])
        t.spans.remove(agent)


@pytest.mark.parametrize("joined_by", ["call", "message", "span"])
def test_a_run_five_thousand_spans_deep(joined_by):
    t = Trace()
    parent, depth = None, 5000
    for level in range(depth):
        if joined_by == "message":
            agent = t.agent(f"a{level}", level, level + 1, parent)
            t.chat(level, level + 0.5, agent)
            parent = t.send(level + 1, agent)
        elif joined_by == "call":
            parent = t.agent(f"a{level}", level, 2 * depth - level, parent, error="boom")
            t.chat(level, level + 0.5, parent)
        else:
            parent = t.span("step", level, 2 * depth - level, parent)
            t.chat(level, level + 0.5, parent)
    run = run_of(t)
    assert sum(costs(run).values()) == pytest.approx(2 * depth)
    assert sum(seconds for _, seconds in path(run)) == (run.end - run.start) / 1e9
    assert max(run.downstream_usd.values()) == pytest.approx(0.002 * depth)


def test_a_link_to_nothing_joins_nothing():
    traces = Trace(), Trace()
    for t in traces:
        t.agent("a", 0, 1).links.append(
            {"trace_id": "0" * 32, "span_id": "0" * 16, "attributes": {}}
        )
    assert [run.status for run in runs_of(*traces)] == ["ok", "ok"]


def test_repairs_are_listed_in_one_order_however_the_spans_came():
    t = Trace()
    agent = t.agent("a", 0, 9)
    early, late = t.chat(3, 2, agent), t.chat(6, 5, agent)
    t.spans.reverse()
    assert [repair.step.span for repair in run_of(t).repairs] == [early, late]
