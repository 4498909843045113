"""The recorded transcripts of OpenClaw, Claude Code and Codex."""

import json
import shutil
import sqlite3
from contextlib import closing

import orjson

from hoptrace_cli.commands.store.following import transcript_importer
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.importers.import_files import import_files
from support.processes import RECORDINGS

TRANSCRIPTS = RECORDINGS.parent / "transcripts"
CASES = sorted(folder.name for folder in TRANSCRIPTS.iterdir() if folder.is_dir())


def truth_of(case):
    return json.loads((TRANSCRIPTS / case / "truth.json").read_text())


def unpack(case, folder):
    """A copy of the recording, with its databases built."""
    shutil.copytree(TRANSCRIPTS / case / "input", folder, dirs_exist_ok=True)
    for dump in folder.rglob("*.sqlite.sql"):
        dump.with_suffix("").unlink(missing_ok=True)
        with closing(sqlite3.connect(dump.with_suffix(""))) as db:
            db.executescript(dump.read_text())
        dump.unlink()
    return folder


def import_into(store, path, has_content=True):
    """Import as the command does, and return the report."""
    importer = transcript_importer(store, has_content)
    with open_session(store, create=True) as session:
        [report] = import_files(session, [path], transcripts=importer)
        importer.bookmarks.save()
    return report


def spans_in(path, has_content=True):
    """The spans and the report, with no store."""

    class Sink(list):
        add = list.extend

    spans = Sink()
    [report] = import_files(spans, [path], transcripts=transcript_importer("", has_content))
    return spans, report


def as_json(path):
    return orjson.dumps(spans_in(path)[0])


def edit(folder, old, new):
    files = [path for path in folder.rglob("*.jsonl*") if old in path.read_text()]
    assert files
    for path in files:
        path.write_text(path.read_text().replace(old, new))
