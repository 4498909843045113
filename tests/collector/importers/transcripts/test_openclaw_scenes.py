"""Sessions of OpenClaw that the recordings do not have."""

import sqlite3
from contextlib import closing

import pytest

from support.transcript_scenes import OpenClaw, calls_in, triggers
from support.transcripts import as_json, unpack


@pytest.fixture
def main(scene):
    (main := OpenClaw(scene, "main")).user("Plan the trip.")
    return main


@pytest.mark.parametrize("is_fork", [False, True])
@pytest.mark.parametrize("has_index", [False, True])
def test_several_spawns_at_once_and_nested_ones(scene, main, is_fork, has_index):
    children = main.spawn("main", "scout", "scout", is_fork=is_fork)
    children += children[0].spawn("main", is_fork=is_fork) + children[1].spawn("scout")
    for each in main, *children, main:
        each.call()
    for index in [] if has_index else list(scene.folder.rglob("sessions.json")):
        index.unlink()
    own = "main>main/subagent", "main/subagent>main/subagent", "scout>scout/subagent"
    assert len(scene.check("main>scout", "main>scout", *own)) == 1


def test_a_session_that_was_reset_keeps_its_sub_agents(scene, main):
    [scout] = main.spawn("scout")
    for each in main, scout, main:
        each.call()
    (scene.folder / main.path).rename(scene.folder / f"{main.path}.reset.2026-12-26T11-00-00.000Z")
    (main := OpenClaw(scene, "main")).user("Start again.")
    main.call()
    assert calls_in(scene.check("main>scout")) == [4, 1]


def test_an_agent_keeps_its_name_whoever_writes_to_it(scene, main):
    [helper] = main.spawn("main")
    helper.call()
    main.send(writer := OpenClaw(scene, "writer"), "Draft it.")
    main.call()
    writer.send(helper, "Any news?")
    helper.call()
    writer.call()
    main.receive(writer, "Drafted.")
    main.call()
    pairs = "main>main/subagent", "main>writer", "writer>main/subagent", "writer>main"
    assert len(scene.check(*pairs)) == 1


def test_cron_runs_in_the_main_session_and_in_their_own(scene, main):
    main.call(provider="openai", model="gpt-5", responseModel=None, usage={"reasoningTokens": 2})
    main.user("Pre-compaction memory flush. Store durable memories now.")
    main.call()
    main.user("[OpenClaw heartbeat poll]", kind="internal_system", sourceTool="cron", jobId="a")
    main.call()
    (job := OpenClaw(scene, "main", "cron:b")).user("Write the digest.")
    job.spawn("scout")[0].call()
    job.call()
    runs = scene.check("main>scout")
    assert triggers(runs) == ["prompt", "cron", "cron"]
    assert [run.tags.get("job") for run in runs] == [None, "a", "b"]


def test_a_failed_call_is_not_billed_and_fails_its_run(scene, main):
    main.line(role="assistant", stopReason="error", errorMessage="529", usage={"input": 0})
    main.user("Try again.")
    main.call()
    assert [run.status for run in scene.check()] == ["error", "ok"]


def test_a_spawn_from_a_script_has_its_own_tool_call(scene, main):
    [script] = main.call(("exec", {"code": "spawn()"}))
    scout = OpenClaw(scene, "scout", "subagent:1")
    details = {"parentToolCallId": script, "toolCallId": "inner", "toolName": "sessions_spawn"}
    details |= {"input": {"agentId": "scout", "task": "Look."}}
    main.line(role="custom", customType="openclaw.nested-tool.v1", details=details)
    main.result(script)
    scout.user("[Subagent Context] Look.")
    scout.call()
    main.call()
    assert len(scene.check("main>scout")) == 1


def test_a_session_that_is_partly_in_an_archive_is_read_whole(tmp_path):
    expected = as_json(unpack("openclaw_sqlite", tmp_path))
    path = next(tmp_path.glob("agents/writer/*/*.sqlite"))
    with closing(sqlite3.connect(path)) as db, db:
        rows = db.execute("select session_id, seq, event_json from transcript_events").fetchall()
        db.execute(
            "insert into session_transcript_archives (session_id, generation, archive_blob) "
            "values (?, 'earlier', ?)",
            (rows[0][0], "".join(f"{row[2]}\n" for row in rows[:-1]).encode()),
        )
        db.execute("delete from transcript_events where seq < ?", (rows[-2][1],))
    assert as_json(tmp_path) == expected
