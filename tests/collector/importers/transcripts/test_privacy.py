"""Transcripts lie beside credentials, and belong to a program that may be running."""

import sqlite3
import sys
from contextlib import closing

import orjson
import pytest

from hoptrace_collector.importers.transcripts import openclaw_storage
from support.processes import run
from support.transcripts import CASES, as_json, edit, spans_in, unpack

CANARY = "CANARY-MUST-STAY-UNREAD"
CREDENTIALS = ("auth.json", ".credentials.json", "openclaw.json", "state/openclaw.sqlite")
LIST_OPENED = """
import sys
from hoptrace_cli.main import main
events = ("open", "sqlite3.connect")
sys.addaudithook(lambda event, given: event in events and print("opened", given[0]))
main()
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_transcripts_are_opened_and_nothing_is_changed(tmp_path, store):
    homes = [unpack(case, tmp_path / "all" / case) for case in CASES]
    for path in (home / name for home in homes for name in CREDENTIALS):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'{{"key": "{CANARY}"}}')
    before = contents(tmp_path / "all")
    command = [sys.executable, "-c", LIST_OPENED, "import", tmp_path / "all", "--store", store]
    opened = run(command).stdout
    assert "openclaw-agent.sqlite" in opened
    assert "rollout-" in opened
    assert [name for name in CREDENTIALS if name in opened] == []
    assert contents(tmp_path / "all") == before


@pytest.mark.parametrize("case", ["openclaw_sqlite", "openclaw_archived"])
def test_the_table_of_credentials_is_never_read(tmp_path, monkeypatch, case):
    home, tables, authorise = unpack(case, tmp_path), set(), openclaw_storage._authorise

    def note_table(action, table, *more):
        tables.update([table] if action == sqlite3.SQLITE_READ else [])
        return authorise(action, table, *more)

    monkeypatch.setattr(openclaw_storage, "_authorise", note_table)
    assert CANARY.encode() not in as_json(home)
    assert "transcript_events" in tables
    assert "auth_profile_store" not in tables
    db = openclaw_storage._connect(next(home.glob("agents/main/*/*.sqlite")))
    with closing(db), pytest.raises(sqlite3.DatabaseError, match="prohibited"):
        db.execute("select * from auth_profile_store")


def test_a_database_is_read_while_its_program_is_writing(tmp_path):
    home = unpack("openclaw_sqlite", tmp_path)
    expected = as_json(home)
    with closing(sqlite3.connect(next(home.glob("agents/main/*/*.sqlite")), timeout=0)) as writer:
        writer.executescript("""
            pragma journal_mode = wal;
            create table kept as select * from transcript_events;
            delete from transcript_events;
            pragma wal_checkpoint(truncate);
            insert into transcript_events select * from kept;
            begin immediate;
            delete from transcript_events;
        """)
        assert as_json(home) == expected
        writer.commit()


@pytest.mark.parametrize("case", ["claude_code", "codex", "openclaw_jsonl"])
def test_secrets_are_masked_and_content_can_be_left_out(tmp_path, case):
    home, key = unpack(case, tmp_path), "sk-" + "a1B2" * 10
    for field in ("text", "content", "message", "prompt", "task", "output"):
        if any(f'"{field}":"' in path.read_text() for path in home.rglob("*.jsonl")):
            edit(home, f'"{field}":"', f'"{field}":"Quillfeather {key} ')
    stored = as_json(home).decode()
    assert "Quillfeather" in stored
    assert key not in stored
    assert b"Quillfeather" not in orjson.dumps(spans_in(home, has_content=False)[0])
