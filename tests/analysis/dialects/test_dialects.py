"""Modes of frameworks and instrumentors that no recording has."""

import json

import pytest

from support.literal import Trace, edges, run_of

KIND = "openinference.span.kind"


def owners(run):
    return [(call.step.turn.agent, *call.request.usage[:2]) for call in run.calls if call.request]


@pytest.mark.parametrize("placed", ["within the tool", "beside it", "nowhere"])
def test_a_crewai_coworker_is_one_turn_with_or_without_a_span(placed):
    t = Trace()
    kickoff = t.span("crew.kickoff", 0, 9, None, {KIND: "AGENT", "llm.token_count.total": 1000})

    def agent(role, start, end, parent):
        return t.span(
            f"{role}.task.execute", start, end, parent, {KIND: "AGENT", "graph.node.id": role}
        )

    lead = agent("Lead", 0, 6, kickoff)
    asked = {
        KIND: "TOOL",
        "tool.name": "Ask question to coworker",
        "input.value": '{"coworker": "scout "}',
    }
    worker = t.span("Ask question to coworker.run", 1, 5, lead, asked)
    if placed != "nowhere":
        worker = agent("Scout", 2, 4, worker if placed == "within the tool" else lead)
    t.chat(2, 3, worker)
    agent("Scout", 7, 9, kickoff)
    run = run_of(t)
    assert [turn.agent for turn in run.turns] == ["Lead", "Scout", "Scout"]
    assert (owners(run), edges(run)[0]) == ([("Scout", 1000, 0)], ("Lead", "Scout", "call"))


def test_adks_older_schema_repeats_usage_on_a_wrapper_that_stays_open():
    t = Trace("gcp.vertex.agent")
    first = t.agent("coordinator", 0, 9)
    usage = {"gen_ai.request.model": "gemini-2.5-flash", "gen_ai.usage.input_tokens": 100}
    wrapper = t.span("call_llm", 0, 9, first, usage)
    t.chat(
        0, 2, wrapper, (100, 450), "gemini-2.5-flash", {"gen_ai.usage.reasoning.output_tokens": 200}
    )
    t.tool(
        "transfer_to_agent",
        2,
        3,
        wrapper,
        {"gcp.vertex.agent.tool_call_args": '{"agent_name": "writer"}'},
    )
    t.chat(5, 6, t.agent("writer", 4, 9, wrapper))
    run = run_of(t)
    assert owners(run) == [("coordinator", 100, 450), ("writer", 1000, 0)]
    assert (edges(run), run.calls[0].step.end - run.start) == (
        [("coordinator", "writer", "transfer")],
        2e9,
    )


@pytest.mark.parametrize(
    "details",
    [
        {"input": 100, "input_cached_tokens": 900, "output": 50, "output_reasoning_tokens": 400},
        {"input": 1000, "cache_read_input_tokens": 900, "output": 450, "total": 1450},
        {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 450},
        {
            "input_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 900},
            "output_tokens": 450,
        },
    ],
)
def test_langfuses_shapes_of_usage(details):
    t = Trace()
    t.span(
        "ask",
        0,
        1,
        None,
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.usage_details": json.dumps(details),
        },
    )
    assert run_of(t).calls[0].request.usage[:3] == (1000, 450, 900)


def test_openllmetrys_older_names():
    t = Trace()
    agent = t.span(
        "scout.agent",
        0,
        9,
        None,
        {"traceloop.span.kind": "agent", "traceloop.entity.name": "scout"},
    )
    usage = {
        "gen_ai.usage.prompt_tokens": 1000,
        "gen_ai.usage.completion_tokens": 5,
        "gen_ai.usage.cache_read_input_tokens": 900,
    }
    t.span(
        "openai.chat",
        1,
        2,
        agent,
        usage | {"gen_ai.request.model": "gpt-4.1", "gen_ai.system": "OpenAI"},
    )
    [call] = run_of(t).calls
    assert (call.step.turn.agent, call.cost_usd) == ("scout", pytest.approx((200 + 450 + 40) / 1e6))


def test_autogens_broadcast_is_a_handoff_only_to_the_agent_whose_turn_it_starts():
    def runtime(t, operation, start, end, parent=None, links=(), **more):
        return t.span(
            f"autogen {operation} x",
            start,
            end,
            parent,
            {"messaging.operation": operation} | more,
            links,
        )

    first, broadcast, request = Trace(), Trace(), Trace()
    spoken = runtime(first, "create", 2, 2, first.agent("a", 0, 2))
    published = runtime(broadcast, "publish", 3, 4, links=[spoken])
    runtime(
        broadcast,
        "process",
        3,
        3,
        published,
        [spoken],
        recipient_agent_type="c",
        recipient_agent_class="Listener",
    )
    picked = runtime(
        broadcast, "create", 4, 4, runtime(broadcast, "process", 3, 4, published, [spoken])
    )
    asked = runtime(request, "publish", 5, 9, links=[picked])
    request.chat(
        6,
        7,
        runtime(
            request,
            "process",
            5,
            9,
            asked,
            [picked],
            recipient_agent_type="b",
            recipient_agent_class="Routed",
        ),
    )
    run = run_of(first, broadcast, request)
    assert (edges(run), owners(run)) == ([("a", "b", "message")], [("b", 1000, 0)])


def test_a_remote_agents_client_and_server_spans_are_one_turn():
    t = Trace()
    client = t.agent("remote", 1, 8, t.agent("boss", 0, 9), kind=3)
    t.chat(3, 4, t.agent("remote", 2, 7, client))
    run = run_of(t)
    assert (len(run.turns), edges(run)) == (2, [("boss", "remote", "call")])


def test_monocle():
    t, mark = Trace(), {"monocle_apptrace.version": "0.7.0"}
    agent = t.span(
        "run", 0, 9, None, mark | {"span.type": "agentic.invocation", "entity.1.name": "scout"}
    )
    call = t.span(
        "create", 1, 2, agent, mark | {"span.type": "inference", "entity.2.name": "gpt-4.1"}
    )
    call.events = [
        {
            "name": "metadata",
            "time_ns": 0,
            "attributes": {"prompt_tokens": 45, "completion_tokens": 60},
        }
    ]
    assert owners(run_of(t)) == [("scout", 45, 60)]
