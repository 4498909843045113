"""One billed request is one call, however many spans report it."""

import pytest

from support.literal import Trace, run_of, runs_of

CACHE_READ = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE = "gen_ai.usage.cache_write.input_tokens"


def identified(response_id):
    return {"gen_ai.response.id": response_id}


def inputs(run):
    return [call.request.usage.input for call in run.calls if call.request]


def test_a_total_on_the_agent_is_not_added():
    t = Trace()
    agent = t.agent("a", 0, 9, more={"gen_ai.usage.input_tokens": 300})
    t.chat(1, 2, agent, (100, 0))
    t.chat(3, 4, agent, (200, 0))
    assert inputs(run_of(t)) == [100, 200]


def test_a_total_on_a_model_span_is_not_added():
    t = Trace()
    outer = t.chat(0, 9, tokens=(300, 0))
    t.chat(1, 2, outer, (100, 0))
    t.chat(3, 4, outer, (200, 0))
    assert inputs(run_of(t)) == [100, 200]


def test_a_total_with_no_calls_beneath_it_is_unknown_and_not_free():
    t = Trace()
    t.agent("remote", 0, 9, more={"gen_ai.usage.input_tokens": 300})
    run = run_of(t)
    assert [call.is_unpriced for call in run.calls] == [True]
    assert [repair.kind for repair in run.repairs] == ["totals_only"]


def test_nested_model_spans_are_one_call():
    t = Trace()
    t.chat(1, 2, t.span("http", 1, 2, t.chat(0, 3, tokens=(100, 5))), (100, 5))
    [call] = run_of(t).calls
    assert (call.request.usage.input, call.span_count) == (100, 2)


def test_a_call_made_while_another_streams_is_separate():
    t = Trace()
    stream = t.chat(0, 9, tokens=(100, 5), more=identified("r1"))
    t.chat(1, 2, stream, (30, 2), more=identified("r2"))
    assert inputs(run_of(t)) == [100, 30]


def test_copies_that_disagree_are_merged():
    t, wire = Trace("framework"), Trace("client")
    agent = t.agent("writer", 0, 9)
    t.chat(1, 4, agent, (10, 50), more=identified("r"))
    wire.chat(2, 3, None, (1000, 50), more=identified("r") | {CACHE_READ: 900})
    [call] = run_of(t, wire).calls
    assert call.step.turn.agent == "writer"
    assert call.request.usage[:3] == (1000, 50, 900)


def test_without_ids_equal_counts_and_nested_times_are_one_call():
    t, wire = Trace("framework"), Trace("client")
    t.chat(1, 4, t.agent("a", 0, 9), (100, 7))
    wire.chat(2, 3, None, (100, 7))
    assert inputs(run_of(t, wire)) == [100]


def test_true_calls_with_equal_counts_stay_apart_even_when_each_is_copied():
    t = Trace("framework")
    agent = t.agent("a", 0, 9)
    t.chat(1, 8, agent, (100, 7))
    t.chat(2, 7, agent, (100, 7))
    assert inputs(run_of(t)) == [100, 100]
    t.chat(1.1, 7.9, agent, (100, 7), scope="client")
    t.chat(2.1, 6.9, agent, (100, 7), scope="client")
    assert [call.span_count for call in run_of(t).calls] == [2, 2]


def test_an_id_that_a_server_repeats_does_not_merge_calls_or_runs():
    first, second = Trace(), Trace()
    agent = first.agent("a", 0, 9)
    first.chat(1, 2, agent, more=identified("chatcmpl-123"))
    first.chat(3, 4, agent, more=identified("chatcmpl-123"))
    second.chat(5, 6, more=identified("chatcmpl-123"))
    assert [len(run.calls) for run in runs_of(first, second)] == [2, 1]


def test_a_failed_attempt_without_usage_is_an_error_and_not_a_call():
    t = Trace()
    agent = t.agent("a", 0, 9)
    t.chat(1, 2, agent, None, error="429")
    t.chat(3, 4, agent)
    run = run_of(t)
    assert (len(run.calls), run.turns[0].errors, run.status) == (1, 1, "ok")


def test_retries_within_one_model_span_are_one_call():
    t = Trace()
    outer = t.chat(0, 9)
    t.chat(1, 2, outer, None, error="429")
    t.chat(3, 4, outer)
    assert inputs(run_of(t)) == [1000]


def test_raw_and_inclusive_cache_counts_cost_the_same():
    costs = []
    for given in (10, 1000):
        t = Trace()
        t.chat(0, 1, None, (given, 0), "claude-haiku-4-5", {CACHE_READ: 900, CACHE_WRITE: 90})
        costs.append(run_of(t).calls[0].cost_usd)
    assert costs == pytest.approx([(10 * 1.0 + 900 * 0.1 + 90 * 1.25) / 1e6] * 2)


@pytest.mark.parametrize("count", ["NaN", "Infinity", -5, 1.5, True, [1], {"n": 1}, 10**15])
def test_a_count_that_makes_no_sense_is_unknown(count):
    t = Trace()
    t.chat(0, 1, tokens=(count, 10))
    [call] = run_of(t).calls
    assert (call.request.usage.input, call.cost_usd) == (None, None)


def test_a_stream_is_not_a_total_of_the_calls_made_while_it_is_open():
    t = Trace()
    stream = t.chat(0, 9, tokens=(5000, 5))
    for start in (1, 3):
        t.chat(start, start + 1, stream, (30, 2), "claude-haiku-4-5")
    assert inputs(run_of(t)) == [5000, 30, 30]


def test_equal_calls_of_agents_side_by_side_stay_two():
    t = Trace()
    root = t.root(0, 9)
    t.chat(1, 8, t.agent("a", 0, 9, root), scope="one client")
    t.chat(2, 7, t.agent("b", 0, 9, root), scope="another")
    assert [call.step.turn.agent for call in run_of(t).calls] == ["a", "b"]


def test_a_gateways_copy_under_its_own_root_is_merged():
    t, gateway = Trace("app"), Trace("gateway")
    t.chat(1, 8, t.agent("a", 0, 9), more=identified("r"))
    gateway.chat(3, 6, gateway.root(2, 7), more=identified("r"))
    assert inputs(run_of(t, gateway)) == [1000]


@pytest.mark.parametrize(("output", "total"), [(50, 550), (50, None), (450, 550), (450, None)])
def test_reasoning_is_billed_as_output_once(output, total):
    t = Trace()
    more = {"gen_ai.usage.reasoning.output_tokens": 400, "gen_ai.usage.total_tokens": total}
    t.chat(0, 1, None, (100, output), "gemini-2.5-flash", more)
    [call] = run_of(t).calls
    assert (call.request.usage.output, call.cost_usd) == (
        450,
        pytest.approx((30 + 450 * 2.5) / 1e6),
    )
