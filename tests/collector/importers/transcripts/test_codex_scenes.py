"""Threads of Codex that the recording does not have."""

import pyarrow as pa
import pytest

from support.transcript_scenes import Codex, calls_in
from support.transcripts import as_json, edit, spans_in, unpack


def test_each_message_and_follow_up_is_a_handoff(scene):
    main = Codex(scene).start("Fix the cart.")
    worker = main.spawn("worker")
    worker.spawn().finish()
    for _ in range(2):
        main.send("send_message", worker)
    for _ in range(2):
        worker.receive(main)
    worker.send("send_message", main)
    main.receive(worker)
    worker.finish()
    main.receive(worker, "FINAL_ANSWER")
    main.finish()
    main.start("And the tests.", model="gpt-5-mini").send("followup_task", worker)
    worker.start().receive(main, "NEW_TASK")
    worker.finish()
    main.finish()
    runs = scene.check(*["main>worker"] * 4, "worker>default", "worker>main")
    assert calls_in(runs) == [8, 3]
    assert [run.status for run in runs] == ["ok", "ok"]


def test_a_compaction_before_a_fork_s_first_prompt_is_in_that_run(scene):
    (main := Codex(scene).start("Fix the cart.")).finish()
    fork = Codex(scene, forked_from_id=main.id).start()
    fork.usage()
    fork.line("compacted")
    fork.prompt("Again.")
    fork.finish()
    assert calls_in(scene.check()) == [1, 2]


def test_an_aborted_turn_and_a_prompt_mid_turn(scene):
    main = Codex(scene).start("Fix the cart.")
    main.call("exec")
    main.line("event_msg", type="turn_aborted")
    main.output(main.start("Try again.").call("exec"))
    main.prompt("And the tests.")
    main.finish()
    assert calls_in(scene.check()) == [1, 1, 1]


def test_token_counts_give_the_same_usage_as_the_records(tmp_path):
    def usage():
        spans = spans_in(tmp_path)[0]
        return [{k: v for k, v in s.attributes.items() if ".usage." in k} for s in spans]

    unpack("codex", tmp_path)
    expected = usage()
    edit(tmp_path, '"token_usage_record"', '"unknown"')
    assert usage() == expected


@pytest.mark.parametrize("has_turn_ids", [True, False])
def test_an_old_fork_replays_its_parent_s_counts(scene, has_turn_ids):
    (main := Codex(scene, is_old=True).start("Fix the cart.")).finish()
    fork = Codex(scene, is_old=True, forked_from_id=main.id)
    time = {"timestamp": scene.lines(fork.path)[0]["timestamp"]}
    scene.write(fork.path, *(record | time for record in scene.lines(main.path)))
    fork.total = main.total
    fork.start("Again.").finish()
    if not has_turn_ids:
        edit(scene.folder, '"task_', '"unknown_')
    runs = scene.check()
    assert (calls_in(runs), [run.status for run in runs]) == ([1, 1], ["ok", "ok"])
    assert "0.120: it has no usage records" in scene.report.warnings[-1]


def test_old_sub_agents_are_linked_by_the_tools_that_address_them(scene):
    main = Codex(scene, is_old=True).start("Fix the cart.")
    worker = main.spawn("worker")
    worker.spawn().finish()
    worker.finish()
    main.finish()
    main.start("And the tests.").send("send_input", worker)
    worker.start("Go on.").finish()
    main.finish()
    assert calls_in(scene.check("main>worker", "main>worker", "worker>default")) == [5, 3]


def test_the_oldest_releases_write_the_count_before_the_answer(scene):
    main = Codex(scene, is_old=True).start("Fix the cart.")
    for tool in "ab":
        main.usage()
        main.line("response_item", type="function_call", name="shell", call_id=tool)
        main.output(tool)
    assert calls_in(scene.check()) == [2]


def test_a_compressed_rollout_is_the_same_thread(tmp_path):
    expected = as_json(unpack("codex", tmp_path))
    for path in list(tmp_path.rglob("*.jsonl")):
        path.with_suffix(".jsonl.zst").write_bytes(pa.compress(path.read_bytes(), "zstd"))
        path.unlink()
    assert as_json(tmp_path) == expected
