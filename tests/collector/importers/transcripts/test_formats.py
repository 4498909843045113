"""Transcripts that differ from the recordings."""

import sqlite3
from contextlib import closing

import pytest

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_collector.importers.transcripts import importer
from support.transcripts import CASES, as_json, edit, spans_in, unpack

IN_FILES = ("claude_code", "codex", "openclaw_jsonl")


@pytest.mark.parametrize("case", IN_FILES)
def test_a_line_of_an_unknown_type_is_skipped_and_a_damaged_one_is_reported(tmp_path, case):
    home = unpack(case, tmp_path)
    expected = as_json(home)
    path = max(home.rglob("*.jsonl"), key=lambda each: each.stat().st_size)
    with path.open("a") as file:
        file.write('{"type": "novelty", "timestamp": "2027-01-01T00:00:00Z", "message": 7}\n')
    assert (as_json(home), spans_in(home)[1].warnings) == (expected, [])
    with path.open("a") as file:
        file.write('{"type": "assis\n')
    assert as_json(home) == expected
    assert (
        spans_in(home)[1].warnings[0].endswith("left out 1 damaged line, so calls may be missing")
    )


@pytest.mark.parametrize(
    ("case", "old", "new", "tested"),
    [
        ("claude_code", '"version":"2.1.', '"version":"3.0.', "2.1.358"),
        ("claude_code", '"input_tokens"', '"prompt_units"', "2.1.358"),
        ("codex", '"cli_version":"0.177', '"cli_version":"1.4', "0.177.3"),
        ("codex", '"token_', '"spent_', "0.177.3"),
        ("openclaw_jsonl", '"version":3', '"version":9', "2026.9.6"),
        ("openclaw_jsonl", '"usage"', '"spent"', "2026.9.6"),
    ],
)
def test_an_unknown_version_or_unread_usage_is_a_warning(tmp_path, case, old, new, tested):
    edit(unpack(case, tmp_path), old, new)
    spans, report = spans_in(tmp_path)
    assert tested in report.warnings[0]
    calls = [call for run in attribute(spans) for call in run.calls if call.request]
    assert calls
    assert all((call.cost_usd is None) == ("version" not in old) for call in calls)


def test_an_unknown_version_of_the_database_is_a_warning(tmp_path):
    path = next(unpack("openclaw_sqlite", tmp_path).glob("agents/main/*/*.sqlite"))
    with closing(sqlite3.connect(path)) as db:
        db.execute("pragma user_version = 31")
    assert spans_in(tmp_path)[1].warnings == [
        f"{path}: its format is 31, and hoptrace was tested with 23"
    ]


def test_a_damaged_database_does_not_stop_the_other_agents(tmp_path):
    path = next(unpack("openclaw_sqlite", tmp_path).glob("agents/writer/*/*.sqlite"))
    path.write_bytes(b"not a database" * 100)
    spans, report = spans_in(tmp_path)
    assert report.problems == [f"{path} cannot be read (file is not a database)"]
    assert {"invoke_agent main", "invoke_agent researcher"} <= {span.name for span in spans}


@pytest.mark.parametrize("case", CASES)
def test_a_family_too_large_for_memory_gives_the_same_spans(tmp_path, monkeypatch, case):
    expected = as_json(unpack(case, tmp_path))
    monkeypatch.setattr(importer, "_MAX_BYTES_IN_MEMORY", 0)
    assert as_json(tmp_path) == expected


def test_a_cron_job_is_a_run_with_its_own_trigger(tmp_path):
    edit(unpack("openclaw_jsonl", tmp_path), "[OpenClaw heartbeat poll]", "[cron:7 digest] Go.")
    triggers = [run.tags["trigger"] for run in attribute(spans_in(tmp_path)[0])]
    assert sorted(triggers) == ["cron", "prompt", "prompt"]
