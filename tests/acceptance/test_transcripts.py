"""Programs' transcripts, against the ledger of the model server that they called."""

import json
from collections import Counter

import pytest

from hoptrace_collector import connect
from support import stores, telemetry
from support.transcripts import CASES, import_into, truth_of, unpack

pytestmark = pytest.mark.slow


def assert_true(db, case):
    truth = truth_of(case)
    assert db.runs().select("status", "unpriced_calls").rows() == [("ok", 0)] * truth["prompts"]
    found = {name: row for name, row in stores.agents(db).items() if row["turns"]}
    assert found.keys() == truth["agents"].keys()
    for name, ledger in truth["agents"].items():
        assert {column: found[name][column] for column in ledger} == ledger
    passed = db.sql("select sender, receiver from handoffs where channel <> 'entry'").rows()
    assert Counter(passed) == Counter(map(tuple, truth["handoffs"]))
    assert db.agents()["model_calls"].sum() == sum(row["model_calls"] for row in found.values())
    stores.assert_balanced(db)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("has_content", [True, False])
def test_a_recording_equals_its_ledger(tmp_path, store, case, has_content):
    report = import_into(store, unpack(case, tmp_path / "home"), has_content)
    assert (report.problems, report.warnings) == ([], [])
    assert_true(db := connect(store), case)
    assert db.doctor().select("check").rows() == []
    assert db.sql("from calls where kind = 'tool' and error is not null").height == 1


def cut_at(text, moment):
    """The file as it was at that time, with half of its next line."""
    lines = text.splitlines(keepends=True)
    times = [json.loads(line).get("timestamp", "") for line in lines]
    count = next((n for n, time in enumerate(times) if time > moment), len(lines))
    return "".join(lines[:count]) + "".join(lines[count : count + 1])[:30]


@pytest.mark.parametrize("case", ["claude_code", "codex", "openclaw_jsonl"])
def test_importing_as_the_files_grow_ends_with_the_same_runs(tmp_path, store, case):
    home = unpack(case, tmp_path / "home")
    import_into(tmp_path / "whole", home)
    texts = {path: path.read_text() for path in home.rglob("*.jsonl*")}
    lines = (json.loads(line) for text in texts.values() for line in text.splitlines())
    moments = sorted({line["timestamp"] for line in lines if "timestamp" in line})
    for moment in [*moments[5::12], moments[-1]]:
        for path, text in texts.items():
            path.write_text(cut_at(text, moment))
        import_into(store, home)
    assert_true(connect(store), case)
    spans = "select span_id, parent_span_id, start_ns, end_ns, attributes from spans order by 1"
    assert connect(store).sql(spans).rows() == connect(tmp_path / "whole").sql(spans).rows()


def test_archiving_a_session_adds_nothing(tmp_path, store):
    home = unpack("openclaw_sqlite", tmp_path / "home")
    import_into(store, home)
    before = connect(store).sql("from spans").height
    [summary] = import_into(store, unpack("openclaw_archived", home)).transcripts.values()
    assert (summary.runs, summary.calls) == (0, 0)
    (store / "imported.json").unlink()
    import_into(store, home)
    assert connect(store).sql("from spans").height == before
    assert_true(connect(store), "openclaw_archived")


def test_a_fork_that_is_imported_before_its_original_is_counted_once(tmp_path, store):
    home = unpack("claude_code", tmp_path / "home")
    for path in sorted(home.glob("projects/*/*.jsonl"), reverse=True):
        import_into(store, path)
    assert_true(connect(store), "claude_code")


@pytest.mark.parametrize("program", telemetry.PROGRAMS)
@pytest.mark.parametrize("is_trace_first", [True, False])
def test_a_transcript_and_a_trace_count_once(tmp_path, store, program, is_trace_first):
    paths = unpack(program, tmp_path / "home"), telemetry.TELEMETRY / program / "traces.otlp.jsonl"
    for path in paths[::-1] if is_trace_first else paths:
        import_into(store, path)
        connect(store).runs()
    assert_true(connect(store), program)


def test_what_heartbeats_cost(tmp_path, store):
    import_into(store, unpack("openclaw_sqlite", tmp_path / "home"))
    db = connect(store)
    by_trigger = dict(db.cost(by="tag:trigger").select("trigger", "cost_usd").rows())
    assert by_trigger.keys() == {"prompt", "heartbeat"}
    wasted = db.sql("select wasted_usd from findings where kind = 'idle_spend'").item()
    assert wasted == pytest.approx(by_trigger["heartbeat"])
