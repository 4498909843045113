"""Sessions of Claude Code that the recording does not have."""

import pytest

from support.transcript_scenes import ClaudeCode, calls_in, triggers


@pytest.fixture
def main(scene):
    (main := ClaudeCode(scene)).user("Fix the cart.")
    return main


def test_parallel_and_nested_sub_agents_stay_in_the_run_that_started_them(scene, main):
    first, second = main.spawn("scout", "Look."), main.spawn("scout", "Look.")
    main.call()
    nested = first.spawn("reader", "Read.")
    first.call()
    main.user("Something else.")
    main.call()
    for child, parent in (nested, first), (first, main), (second, main):
        child.call()
        parent.notice(child)
        parent.call()
    assert calls_in(scene.check("main>scout", "main>scout", "scout>reader")) == [11, 1]


def test_a_prompt_queued_mid_turn_is_a_run_and_a_notice_is_not(scene, main):
    main.use("Read")
    main.queued("<task-notification>\n<task-id>b1</task-id>", commandMode="task-notification")
    main.use("Grep")
    main.queued([{"type": "text", "text": "And the tests."}])
    main.call()
    assert calls_in(scene.check()) == [2, 1]


def test_messages_to_agents_at_work_are_handoffs_from_whoever_sent_them(scene, main):
    scout, reader = main.spawn("scout", "Look."), main.spawn("reader", "Read.")
    reader.use("Read")
    for sender, receiver, name in (scout, reader, reader.id), (reader, main, "main"):
        sender.use("SendMessage", to=name, message="Mind the cache.")
        receiver.queued("Mind the cache.", origin={"kind": "peer"}, isMeta=True)
    for each in scout, reader, main:
        each.call()
    assert len(scene.check("main>scout", "main>reader", "scout>reader", "reader>main")) == 1


def test_compactions_at_once_belong_to_the_agents_that_were_compacted(scene, main):
    scout = main.spawn("scout", "Look.")
    scout.use("Read")
    starts = {scout: scout.start_compaction("claude-haiku-4-5"), main: main.start_compaction()}
    for each, start in starts.items():
        each.end_compaction(start)
        each.call()
    [run] = scene.check("main>scout")
    cheap = [c for c in run.calls if c.request and "haiku" in c.request.request_model]
    assert [call.step.turn.agent for call in cheap] == ["scout"]


@pytest.mark.parametrize(
    "mark", [lambda s: {"requestSessionId": s}, lambda s: {"forkedFrom": {"sessionId": s}}]
)
def test_forks_of_forks_and_of_part_of_a_turn(scene, main, mark):
    main.use("Read")
    main.call()
    fork = main
    for part in slice(None), slice(None), slice(-1, None):
        fork = fork.fork(scene.lines(fork.path)[part], mark)
        fork.user("Again.")
        fork.call()
    assert calls_in(scene.check()) == [2, 1, 1, 1]


def test_a_turn_that_a_fork_kept_through_compaction_stays_in_its_session(scene, main):
    main.call()
    prompt, answer = scene.lines(main.path)
    answer["message"]["usage"] = {"input_tokens": 0, "output_tokens": 0}
    fork = main.fork([prompt, answer])
    fork.user("Again.")
    fork.call()
    assert [run.session for run in scene.check()] == [main.id, fork.id]


def test_lines_that_are_written_again_count_once(scene, main):
    main.call()
    earlier = scene.lines(main.path)
    main.user("Again.")
    scene.write(main.path, *earlier)
    main.call()
    assert calls_in(scene.check()) == [1, 1]


def test_a_sub_agent_that_begins_with_a_copy_of_its_parent(scene, main):
    [tool] = main.call(("Agent", {"prompt": "Look."}))
    child = ClaudeCode(scene, main.id, "fork")
    scene.write(
        child.path.replace(".jsonl", ".meta.json"), {"agentType": "fork", "toolUseId": tool}
    )
    scene.write(child.path, *scene.lines(main.path))
    child.user([{"type": "tool_result", "tool_use_id": tool}, {"type": "text", "text": "Look."}])
    child.call()
    main.result(tool)
    main.call()
    assert len(scene.check("main>fork")) == 1


def test_a_sub_agent_that_fails_at_once_and_an_interrupted_turn(scene, main):
    scout = main.spawn("scout", "Look.")
    error = {"model": "<synthetic>", "content": "API Error: 529"}
    scout.line({"type": "assistant"}, message=error, isApiErrorMessage=True)
    main.call(("Bash", {"command": "make"}))
    main.user("[Request interrupted by user]")
    main.user("<system-reminder>A file is open.</system-reminder>\nTry again.")
    main.call()
    assert calls_in(scene.check("main>scout")) == [2, 1]


def test_sub_agents_with_no_meta_file_take_their_type_from_the_call(scene):
    main = ClaudeCode(scene)
    main.child(None, "subagent", "Warmup", has_meta=False).call()
    main.user("Fix the cart.")
    tasks = {"Explore": "Look.", "Plan": "Plan."}
    tools = main.call(*(("Task", {"subagent_type": k, "prompt": v}) for k, v in tasks.items()))
    children = [main.child(None, *each, has_meta=False) for each in reversed(tasks.items())]
    for child in children:
        child.call()
    main.result(tools[0], agentId=children[1].id)  # The other has not come back yet.
    assert triggers(scene.check("main>Explore", "main>Plan")) == ["warmup", "prompt"]


def test_the_project_does_not_follow_the_shell(scene, main):
    main.call()
    main.user("Now the tests.", cwd="/work/shop/tests")
    main.call()
    (other := ClaudeCode(scene, cwd="/work/blog")).user("Post.")
    other.call()
    assert [run.tags["project"] for run in scene.check()] == ["/work/shop"] * 2 + ["/work/blog"]


@pytest.mark.parametrize(
    ("usage", "extra_usd"),
    [
        ({"server_tool_use": {"web_search_requests": 2}}, 0.02),
        (
            {
                "cache_creation_input_tokens": 1000,
                "cache_creation": {"ephemeral_1h_input_tokens": 1000},
            },
            0.006,
        ),
        ({"output_tokens_details": {"thinking_tokens": 2}, "inference_geo": "not_available"}, 0),
        ({"iterations": [{"type": "message", "input_tokens": 1, "output_tokens": 2}]}, 0),
        ({"iterations": [{"type": "compaction", "input_tokens": 1000, "output_tokens": 0}]}, 0.003),
    ],
)
def test_searches_and_the_hour_long_cache_are_priced(scene, main, usage, extra_usd):
    main.call(**usage)
    scene.ledger["main", "tokens"] += usage.get("cache_creation_input_tokens", 0)
    used = scene.lines(main.path)[-1]["message"]["usage"]
    plain = 3 * used["input_tokens"] + 0.3 * used["cache_read_input_tokens"]
    [run] = scene.check()
    expected = (plain + 15 * used["output_tokens"]) / 1e6 + extra_usd
    assert run.calls[0].cost_usd == pytest.approx(expected)


@pytest.mark.parametrize("is_edited", [True, False])
def test_a_test_that_fails_until_it_is_fixed_is_no_retry_storm(scene, main, is_edited):
    for attempt in range(5):
        main.use("Edit", file_path="cart.py", new_string=f"total = {attempt if is_edited else 0}")
        main.use("Bash", "1 failed" if attempt < 4 else "1 passed", attempt < 4, command="pytest")
    main.call(text="The test passes.")
    [run] = scene.check()
    assert ("retry_storm" in [finding.kind.name for finding in run.findings]) != is_edited
