"""Claude Code's and Codex's own traces, against the ledger of the model server that they called."""

import random
from collections import Counter

import pytest

from hoptrace_analysis.attribution import pipeline
from hoptrace_collector import connect
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.store.retention.removal import RemovalRequest
from support import lakes, stores
from support.telemetry import PROGRAMS, recorded, truth_of

pytestmark = pytest.mark.slow

TOOLS = {
    "claude_code": {"Read": 4, "Agent": 2, "SendMessage": 1},
    "codex": {"exec": 3, "exec_command": 3, "spawn_agent": 2, "wait_agent": 2},
}


def assert_true(db, program):
    truth = truth_of(program)
    assert db.runs().select("status", "unpriced_calls").rows() == [("ok", 0)] * truth["prompts"]
    found = {name: row for name, row in stores.agents(db).items() if row["turns"]}
    assert found.keys() == truth["agents"].keys()
    for name, ledger in truth["agents"].items():
        assert {column: found[name][column] for column in ledger} == ledger
    passed = db.sql("select sender, receiver from handoffs where channel <> 'entry'").rows()
    assert Counter(passed) == Counter(map(tuple, truth["handoffs"]))
    assert Counter(db.sql("select name from calls where kind = 'tool'")["name"]) == TOOLS[program]
    assert db.doctor().is_empty()
    stores.assert_balanced(db)


def pieces(program, seed, size):
    spans = sorted(recorded(program), key=lambda span: span.end_ns, reverse=seed == 1)
    if seed > 1:
        random.Random(seed).shuffle(spans)
    return [spans[at : at + size] for at in range(0, len(spans), size)]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("seed", range(4))
def test_a_recording_equals_its_ledger_in_any_order(store, program, seed):
    size = {"claude_code": 4, "codex": 20}[program]
    assert_true(stores.fill(store, *pieces(program, seed, size)), program)
    with open_session(store) as session:
        stores.assert_same_facts(session, recorded(program))


def test_a_lake_agrees_with_a_store(store, tmp_path):
    lake = tmp_path / "lake"
    for parts in zip(pieces("claude_code", 2, 15), pieces("codex", 2, 64), strict=True):
        lakes.put(lake, [span for part in parts for span in part])
        lakes.attribute(lake, lakes.ONE_TRACE_PER_BATCH)
    stores.fill(store, *map(recorded, PROGRAMS))
    lakes.assert_same_facts(lake, store)
    assert "researcher" in set(connect(lake).postmortem("c39f0b1a").critical_path["agent"])


def test_a_post_mortem_names_an_agent_that_an_earlier_run_started(store):
    db = stores.fill(store, recorded("claude_code"))
    assert "researcher" in set(db.postmortem("c39f0b1a").critical_path["agent"])
    assert db.postmortem("a7f5c397").findings.select("kind", "agent").rows() == [
        ("error", "researcher")
    ]


def test_codex_has_its_threads_as_sessions_and_waits_for_its_subagents(store):
    db = stores.fill(store, recorded("codex"))
    assert sorted(db.runs()["session"].str.slice(9, 4)) == ["b105", "b105", "de75"]
    assert stores.agents(db)["subagent"]["critical_s"] > 4
    assert (
        db.sql("select max(duration_s) from calls where agent = 'main' and kind = 'model'").item()
        < 1
    )


def test_expiry_removes_prompts_and_paths_and_changes_no_figure(store, monkeypatch):
    db = stores.fill(store, recorded("claude_code"))
    with open_session(store) as session:
        session.remove(RemovalRequest(content_older_than="2100-01-01"))
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
    assert_true(db, "claude_code")
    kept = " ".join(db.sql("select attributes from spans")["attributes"])
    assert ("proofread" in kept, "notes.txt" in kept) == (False, False)
