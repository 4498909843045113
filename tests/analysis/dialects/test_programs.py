"""Claude Code, Codex and OpenClaw, in the cases that their recordings do not have."""

from hoptrace_analysis.content import payloads
from support.literal import Trace, edges, run_of, runs_of
from support.telemetry import ClaudeCode, Codex, bills, event, tools, usage


def caveats(run):
    return [each.kind for each in run.caveats]


def notification(task, tool):
    return f"<task-notification>\n<task-id>{task}</task-id>\n<tool-use-id>{tool}</tool-use-id>"


def test_nested_subagents_of_one_kind_hand_off_to_each_other():
    t = ClaudeCode(0, 3)
    outer = t.use("Agent", 1, 2, subagent_type="scout")
    t.request(2, 3, outer, agent_id="a")
    inner = t.use("Agent", 3, 4, outer, subagent_type="scout", agent_id="a")
    t.request(4, 9, inner, agent_id="b", parent_agent_id="a")
    t.request(5, 6, t.use("WebFetch", 4, 7, outer, agent_id="a"), agent_id="a")
    run = run_of(t)
    assert edges(run) == [("main", "scout", "call"), ("scout", "scout", "call")]
    assert [((turn.end - run.start) / 1e9, len(turn.calls)) for turn in run.turns] == [
        (3, 1),
        (7, 4),
        (9, 1),
    ]


def test_without_tool_details_only_built_in_agents_have_names():
    t = ClaudeCode(0, 9)
    built_in, custom = t.use("Agent", 1, 4), t.use("Agent", 1, 4)
    t.use("Read", 1, 2, built_in, agent_id="a")
    t.request(2, 3, built_in, agent_id="a", query_source_safe="agent.builtin.Explore")
    t.request(2, 3, custom, agent_id="b", query_source_safe="agent.custom")
    run = run_of(t)
    assert bills(run) == {"Explore": (1, 100), "subagent": (1, 100)}
    assert ("Explore", "Read", None) in tools(run)


def test_one_tool_may_start_several_agents():
    t = ClaudeCode(0, 9)
    workflow = t.use("Workflow", 1, 8)
    for at, agent_id in enumerate("aba", 2):
        t.request(at, at + 1, workflow, agent_id=agent_id)
    assert edges(run_of(t)) == [("main", "subagent", "call")] * 2


def test_a_notification_joins_the_run_that_started_its_task_and_no_other():
    first, second = ClaudeCode(0, 2), ClaudeCode(3, 5)
    first.use("Bash", 1, 2, tool_use_id="t1")
    second.use("Bash", 4, 5, tool_use_id="t2")
    both = ClaudeCode(9, 10, notification("b1", "t1") + notification("b2", "t2"))
    done = ClaudeCode(6, 8, notification("b1", "t1"))
    stranger = ClaudeCode(7, 8, notification("b1", "t1"), session="s2")
    runs = runs_of(first, second, done, both, stranger)
    assert [run.trace_ids for run in runs] == [
        {first.id, done.id},
        {second.id, both.id},
        {stranger.id},
    ]
    assert {run.status for run in runs} == {"ok"}


def test_commands_are_not_prompts_but_a_prompt_that_compacts_is():
    first, cost, compact = ClaudeCode(0, 2), ClaudeCode(3, 4, "/cost"), ClaudeCode(5, 7)
    first.request(1, 2)
    second = ClaudeCode(8, 12)
    for t, at in ((compact, 5), (second, 8)):
        t.request(at, at + 1, query_source_safe="compact")
    second.request(10, 11)
    runs = [run for run in runs_of(first, cost, compact, second) if run.is_listed]
    assert [bills(run) for run in runs] == [{"main": (2, 200)}] * 2


def test_claude_codes_failures_and_content():
    t = ClaudeCode(0, 9, "Tidy up.")
    t.request(1, 2, tokens=None, success="false", error="529 overloaded")
    t.request(2, 3, attempt=2, cache_ttl="1h", **{"gen_ai.usage.cache_write.input_tokens": 60})
    t.use("Read", 3, 4).attributes |= {"success": False, "error": "no such file"}
    t.part(
        "tool.blocked_on_user",
        4,
        5,
        t.part("tool", 4, 5, t.top, tool_name="Bash"),
        decision="reject",
    )
    run = run_of(t)
    assert (bills(run), len(run.errors)) == ({"main": (1, 100)}, 3)
    assert run.calls[0].request.usage.cache_write_1h == 60
    assert tools(run) == [
        ("main", "Read", "no such file"),
        ("main", "Bash", "permission was refused"),
    ]
    assert payloads.input_of(run.steps[0]).text == "Tidy up."


def test_a_prompt_fails_with_its_last_call_but_not_with_a_subagents():
    t = ClaudeCode(0, 9)
    t.request(1, 2, t.use("Agent", 1, 2), None, agent_id="a", success="false")
    t.request(2, 3)
    run = run_of(t)
    assert (run.status, [bool(turn.failure) for turn in run.turns]) == ("ok", [False, True])
    t.request(3, 4, tokens=None, success="false")
    run = run_of(t)
    assert (run.status, len(run.errors)) == ("error", 2)


def test_codexs_nested_and_resumed_subagents():
    t = Codex()
    main = t.turn("root", 0, 20, total=(100, 10))
    request = t.request(1, 3, main)
    child = t.turn("a", 2, 8, t.use("collaborationspawn_agent", 2, 3, request), (200, 10))
    spawn = t.use("collaborationspawn_agent", 4, 5, t.request(3, 5, child, (200, 10)))
    t.request(5, 6, t.turn("b", 4, 9, spawn), (300, 10))
    again = t.turn("a", 10, 30, t.use("collaborationfollowup_task", 10, 11, main))
    t.request(11, 12, again, (400, 10))
    run = run_of(t)
    assert (bills(run), caveats(run)) == ({"main": (1, 100), "subagent": (3, 900)}, [])
    assert [sender for sender, *_ in edges(run)] == ["main", "subagent", "main"]


def test_codexs_compaction_is_reported_as_unread_even_beside_a_larger_subagent():
    t = Codex()
    main = t.turn("root", 0, 20, total=(150, 15))
    t.span("codex.compaction", 0, 1, main)
    spawn = t.use("collaborationspawn_agent", 2, 3, t.request(1, 3, main))
    t.request(3, 4, t.turn("a", 2, 8, spawn), (900, 90))
    run = run_of(t)
    assert (bills(run), caveats(run)) == (
        {"main": (1, 100), "subagent": (1, 900)},
        ["unread_counts"],
    )


def test_codexs_failed_attempts_are_errors_and_not_calls():
    t = Codex()
    main = t.turn("root", 0, 20)
    retried, failed = t.root(1, 6, parent=main), t.root(7, 9, parent=main)
    t.request(1, 2, retried, None)
    tool = t.use("apply_patch", 4, 5, t.request(3, 6, retried))
    t.span("dispatch", 4, 5, tool, events=[event("codex.tool_result", success="false")])
    refusal = event("codex.api_request", error__message="http 400")
    t.span("stream", 7, 8, t.request(7, 9, failed, None), events=[refusal])
    run = run_of(t)
    assert (bills(run), tools(run)) == ({"main": (1, 100)}, [("main", "apply_patch", "failed")])
    assert (len(run.errors), list(run.errors)[-1].error, run.status) == (3, "http 400", "error")


def openclaw(total=(300, 30), calls=((100, 10), (200, 20))):
    t = Trace("openclaw")
    agent = {"openclaw.agent": "writer"}
    chat = agent | {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}
    message = t.span("openclaw.message.processed", 0, 9, None, agent)
    run = t.span("openclaw.run", 1, 8, t.span("openclaw.harness.run", 1, 8, message, agent), agent)
    t.span("openclaw.context.assembled", 1, 1, run, {"openclaw.context.tokens": 5000})
    for at, tokens in enumerate(calls, 2):
        t.span("openclaw.model.call", at, at + 1, run, chat | usage(tokens))
    blocked = {"openclaw.toolName": "exec", "openclaw.outcome": "blocked"}
    t.span("openclaw.tool.execution", 5, 6, run, blocked)
    t.span("openclaw.model.usage", 0.5, 8.5, message, chat | usage(total))
    return run_of(t)


def test_openclaws_usage_span_is_a_total():
    run = openclaw()
    assert (bills(run), caveats(run), len(run.turns)) == ({"writer": (2, 300)}, [], 1)
    assert tools(run) == [("writer", "exec", "blocked: by policy")]
    run = openclaw(total=(450, 45))
    assert (bills(run), caveats(run)) == ({"writer": (2, 300)}, ["unread_counts"])
    assert bills(openclaw(calls=())) == {"writer": (1, 300)}
