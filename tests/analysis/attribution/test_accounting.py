"""Every count of tokens or money is used, is known to repeat another, or is reported."""

import json

import pytest

from hoptrace._pricing import price_file
from hoptrace_analysis.attribution.pipeline import attribute
from support.literal import Trace, run_of, runs_of

USAGE = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
CALL = {"gen_ai.response.model": "gpt-4.1", **USAGE}  # $0.0028.
CLAUDE_AGENT = {
    "openinference.span.kind": "AGENT",
    "llm.model_name": "claude-haiku-4-5",
    "llm.token_count.prompt": 1000,
    "llm.token_count.completion": 100,
}


def bill(run):
    models = [call for call in run.calls if call.request]
    usd = round(sum(call.cost_usd or 0 for call in models), 9)
    return usd, len(models), sum(call.is_unpriced for call in models)


def caveats(run):
    return [(caveat.kind, caveat.detail) for caveat in run.caveats]


def langfuse(**details):
    return {
        "langfuse.observation.model.name": "gpt-4.1",
        "langfuse.observation.usage_details": json.dumps(details),
    }


@pytest.mark.parametrize(
    ("name", "attributes", "usd"),
    [
        ("ask", langfuse(input=1000, output=100), 0.0028),
        ("ask", CALL | {"gen_ai.operation.name": "ponder"}, 0.0028),
        (
            "ask",
            {"my.model": "gpt-4.1", "my.promptTokens": 1000, "my.completionTokens": 100},
            0.0028,
        ),
        (
            "ask",
            {
                "result": json.dumps(
                    {"model": "gpt-4.1", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
                )
            },
            0.0028,
        ),
        (
            "ai.generateText.doGenerate",
            {
                "gen_ai.request.model": "gpt-5",
                "gen_ai.usage.input_tokens": 20_000,
                "gen_ai.usage.output_tokens": 100,
                "ai.usage.cachedInputTokens": 18_000,
            },
            0.00575,
        ),
        (
            "claude_code.llm_request",
            {"model": "claude-haiku-4-5", "input_tokens": 10, "output_tokens": 200}
            | {"cache_read_tokens": 15_000, "cache_creation_tokens": 0},
            0.00251,
        ),
        (
            "chat",
            {"llm.model_name": "gemini-2.5-flash", "llm.token_count.total": 2150}
            | {"llm.token_count.prompt": 100, "llm.token_count.completion": 50},
            0.005155,
        ),
    ],
)
def test_a_leaf_with_a_model_and_usage_is_a_call(name, attributes, usd):
    t = Trace()
    t.span(name, 1, 2, t.agent("a", 0, 9), attributes)
    assert (bill(run := run_of(t)), caveats(run)) == ((usd, 1, 0), [])


def test_counts_in_an_event():
    t = Trace()
    t.chat(1, 2, None, None, events=[{"name": "done", "time_ns": 0, "attributes": USAGE}])
    assert bill(run_of(t)) == (0.0028, 1, 0)


def test_langchains_counts_under_a_tier():
    t = Trace()
    details = {"input_priority": 2000, "input_priority_cache_read": 8000, "output_priority": 100}
    attributes = langfuse(input=10_000, output=100, total=10_100, **details)
    t.span("ChatOpenAI", 0, 1, None, attributes | {"langfuse.observation.type": "generation"})
    [call] = run_of(t).calls
    assert (call.request.usage[:3], call.request.service_tier) == ((10_000, 100, 8000), "priority")


@pytest.mark.parametrize(
    "more", [{"db.system": "redis", "gen_ai.system": "openai"}, {"http.method": "GET"}]
)
def test_a_span_that_only_carries_a_models_name_is_not_a_call(more):
    t = Trace()
    agent = t.agent("a", 0, 9)
    t.chat(1, 2, agent)
    for at in (3, 4):
        t.span("get", at, at + 1, agent, {"gen_ai.request.model": "gpt-4.1"} | more)
    assert bill(run_of(t)) == (0.002, 1, 0)


def test_a_record_of_a_call_is_not_another_but_a_slow_twin_may_be():
    t = Trace()
    agent = t.agent("a", 0, 9)
    t.chat(1, 2, agent, (1000, 100))
    t.span("record", 2, 2, agent, CALL)
    assert (bill(run := run_of(t)), caveats(run)) == ((0.0028, 1, 0), [])
    t.span("twin", 3, 4, agent, CALL)
    run = run_of(t)
    assert (bill(run), caveats(run)) == ((0.0056, 2, 0), [("possible_double_counts", "twin")])


def test_two_emitters_with_other_ids_at_one_time_are_a_warning():
    t = Trace()
    agent = t.agent("a", 0, 9)
    for scope in ("proxy", "client"):
        t.chat(1, 2, agent, (1000, 100), more={"gen_ai.response.id": scope}, scope=scope)
    assert [kind for kind, _ in caveats(run_of(t))] == ["possible_double_counts"]


def test_an_unknown_count_marks_its_call_until_it_is_declared_free():
    t = Trace()
    t.chat(1, 2, t.agent("a", 0, 9), more={"gen_ai.usage.orbit_tokens": 77})
    run = run_of(t)
    assert bill(run) == (0.002, 1, 1)
    assert caveats(run) == [("unread_counts", "gen_ai.usage.orbit_tokens on chat gpt-4.1")]
    [run] = attribute(t.spans, price_file.read('not_billed."*.orbit_tokens" = true'))
    assert (bill(run), caveats(run)) == ((0.002, 1, 0), [])


@pytest.mark.parametrize("more", [USAGE, {"llm.cost.total": 0.5}, {"llm.token_count.total": 5000}])
def test_a_total_above_the_calls_beneath_it_marks_the_cost(more):
    t = Trace()
    workflow = t.span("workflow", 0, 9, None, more)
    t.chat(1, 2, t.agent("a", 0, 9, workflow), (500, 50))
    assert bill(run_of(t))[::2] == (0.0014, 1)


def test_a_price_in_a_shops_span_is_never_billed():
    t = Trace()
    t.span("checkout", 0, 1, None, {"order.cost": 4.99})
    assert [run.is_listed for run in runs_of(t)] == [False]
    t.chat(1, 2, t.agent("a", 0, 9, t.spans[0]))
    assert bill(run_of(t))[:2] == (0.002, 1)


def test_an_agents_own_cost_stands_unless_calls_lie_beneath():
    t = Trace()
    agent = t.span("ClaudeAgentSDK.query", 0, 9, None, CLAUDE_AGENT | {"llm.cost.total": 0.42})
    t.tool("Read", 1, 2, agent)
    assert bill(run_of(t)) == (0.42, 1, 0)
    t.chat(3, 4, agent, (1000, 100), "claude-haiku-4-5")
    assert bill(run_of(t))[:2] == (0.0015, 1)


def test_a_sub_agent_has_its_types_name_and_its_share_of_the_cost():
    t = Trace()
    agent = t.span("ClaudeAgentSDK.query", 0, 9, None, CLAUDE_AGENT | {"llm.cost.total": 0.42})
    tool = t.tool("Agent", 1, 5, agent, {"input.value": '{"subagent_type": "reviewer"}'})
    own = {"agent.name": "Agent", "llm.token_count.prompt": 3000}
    t.span("ClaudeAgentSDK.Agent", 2, 4, tool, CLAUDE_AGENT | own)
    costs = {call.step.turn.agent: call.cost_usd for call in run_of(t).calls if call.request}
    assert costs == pytest.approx({"claude": 0.42 - 0.0035, "reviewer": 0.0035})


@pytest.mark.parametrize(
    ("reported", "is_doubted"), [(0.0028, False), (0.00281, False), (0.01, True)]
)
def test_our_price_is_held_against_the_emitters(reported, is_doubted):
    t = Trace()
    t.chat(1, 2, None, (1000, 100), more={"gen_ai.usage.cost": reported})
    run = run_of(t)
    assert (bill(run), [c.kind for c in run.caveats]) == (
        (0.0028, 1, 0),
        ["price_mismatches"] * is_doubted,
    )


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("SyncPage[Model]", {}),
        ("ModerationCreateResponse", {"llm.model_name": "omni-moderation-latest"}),
        (
            "Response",
            {"input.value": "{}", "llm.token_count.prompt": 9, "llm.token_count.completion": 9},
        ),
    ],
)
def test_an_instrumentors_span_of_a_free_request_is_no_call(name, more):
    t = Trace("openinference.instrumentation.openai")
    t.span(name, 1, 2, t.agent("a", 0, 9), {"openinference.span.kind": "LLM"} | more)
    assert run_of(t).calls == []


def test_an_mcp_servers_span_around_a_traced_tool_is_the_same_call():
    t = Trace()
    mcp = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "find",
        "mcp.method.name": "tools/call",
    }
    server = t.span("tools/call find", 1, 4, t.agent("a", 0, 9), mcp)
    t.tool(
        "find", 2, 3, server, {"hoptrace.lane": "1:1", "hoptrace.cost_usd": 0.5}, scope="hoptrace"
    )
    assert [call.cost_usd for call in run_of(t).calls] == [0.5]
