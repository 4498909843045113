"""Where OpenClaw keeps an agent's sessions: in SQLite, in archives, or as JSON lines."""

import io
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hoptrace_collector.importers.transcripts import lines
from hoptrace_collector.importers.transcripts.model import Warn

DATABASE = "openclaw-agent.sqlite"
SCHEMA_VERSION = 23
FILE = re.compile(
    r"(?!.*\.(?:trajectory|checkpoint))(.+?)\.jsonl(?:\.(?:deleted|reset)\..+|\.zst)?"
)
# The same file holds the agent's credentials, so SQLite is told to refuse every other table.
_TABLES = ("session_nodes", "session_windows", "transcript_events", "session_transcript_archives")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?:-topic-.+)?\Z")
_PAGE_ROWS = 500  # A long read would keep the writer's log from being emptied.
_LIVE = """
select session_id, session_key, n.spawned_by, last_seq, size from (
    select session_id, max(seq) as last_seq, count(*) * 1000 as size
    from transcript_events group by session_id
) left join session_windows using (session_id) left join session_nodes n using (session_key)
"""
_ARCHIVED = """
select session_id, session_key, rowid, length(archive_blob), archive_name
from session_transcript_archives order by created_at, rowid
"""


class Session(NamedTuple):
    id: str
    agent: str
    key: str | None
    spawned_by: str | None
    fingerprint: str
    size: int
    lines: Callable[[], Iterator[bytes]]


def sessions(paths: list[Path], warn: Warn) -> tuple[list[Session], list[str]]:
    """Each session once, though it may be in several parts, and the files that cannot be read."""
    problems = []
    rows: dict[str, list[Session]] = defaultdict(list)
    files: dict[str, list[Session]] = defaultdict(list)
    indexes: dict[Path, dict[str, tuple[str, str | None]]] = {}
    archived: set[str] = set()  # The files that only repeat a row.
    for path in sorted(paths, key=lambda p: (p.name != DATABASE, p.suffix == ".jsonl", p.name)):
        if path.name == DATABASE:
            try:
                for session in list(_in_database(path, archived, warn)):
                    rows[session.id].append(session)
            except sqlite3.Error as error:
                problems.append(f"{path} cannot be read ({error})")
        elif path.name not in archived:
            if path.parent not in indexes:
                indexes[path.parent] = _read_index(path.parent / "sessions.json")
            session = _in_file(path, indexes[path.parent])
            files[session.id].append(session)
    return [_joined(files[each] + rows[each]) for each in [*(rows | files)]], problems


def _joined(parts: list[Session]) -> Session:
    """A reset session may keep its id, and leave an archive each time. Parts may overlap."""
    return parts[-1]._replace(
        key=next((part.key for part in reversed(parts) if part.key), None),
        fingerprint=" ".join(part.fingerprint for part in parts),
        size=sum(part.size for part in parts),
        lines=lambda: (line for part in parts for line in part.lines()),
    )


def _agent_of(path: Path) -> str:
    below = (folder for folder in path.parents if folder.parent.name == "agents")
    return next(below, path.parent.parent).name


def _read_index(path: Path) -> dict[str, tuple[str, str | None]]:
    index = (lines.parse(path.read_bytes()) if path.is_file() else None) or {}
    entries = ((key, lines.section(index, key)) for key in index)
    return {str(entry.get("sessionId")): (key, entry.get("spawnedBy")) for key, entry in entries}


def _in_file(path: Path, index: dict[str, tuple[str, str | None]]) -> Session:
    name = path.name.partition(".jsonl")[0]
    session_id = found[0] if (found := _UUID.search(name)) else name
    key, spawned_by = index.get(session_id.partition("-topic-")[0], (None, None))
    state = lines.fingerprint(path)
    read = partial(lines.file_lines, path)
    return Session(session_id, _agent_of(path), key, spawned_by, *state, read)


def _in_database(path: Path, archive_names: set[str], warn: Warn) -> Iterator[Session]:
    with closing(_connect(path)) as db:
        [(version,)] = db.execute("pragma user_version")
        if version != SCHEMA_VERSION:
            warn(f"{path}: its format is {version}, and hoptrace was tested with {SCHEMA_VERSION}")
        live = db.execute(_LIVE).fetchall()
        archived = db.execute(_ARCHIVED).fetchall()
    agent = _agent_of(path)
    for session_id, key, row, size, name in archived:
        archive_names.add(name)
        read = partial(_archive_lines, path, row)
        yield Session(session_id, agent, key, None, f"archive:{size}", 5 * (size or 0), read)
    for session_id, key, spawned_by, last_seq, size in live:
        read = partial(_event_lines, path, session_id)
        yield Session(session_id, agent, key, spawned_by, f"{last_seq}:{size}", size, read)


def _connect(path: Path) -> sqlite3.Connection:
    # With no log beside it, nothing is writing. A plain read-only connection would create one.
    is_in_use = path.with_name(f"{path.name}-wal").exists()
    mode = "mode=ro" if is_in_use else "immutable=1"
    db = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
    db.set_authorizer(_authorise)
    return db


def _authorise(action: int, table: str | None, *_: str | None) -> int:
    is_refused = action == sqlite3.SQLITE_READ and table not in _TABLES
    return sqlite3.SQLITE_DENY if is_refused else sqlite3.SQLITE_OK


def _event_lines(path: Path, session_id: str) -> Iterator[bytes]:
    query = (
        "select seq, cast(event_json as blob), event_zstd from transcript_events "
        f"where session_id = ? and seq > ? order by seq limit {_PAGE_ROWS}"
    )
    with closing(_connect(path)) as db:
        after = -1
        while rows := db.execute(query, (session_id, after)).fetchall():
            after = rows[-1][0]
            for _, text, packed in rows:
                yield (text or lines.decompressed(packed).read()) + b"\n"


def _archive_lines(path: Path, row: int) -> Iterator[bytes]:
    with closing(_connect(path)) as db:
        query = "select archive_blob, encoding from session_transcript_archives where rowid = ?"
        rows = db.execute(query, (row,)).fetchall()
    for blob, encoding in rows:
        yield from lines.decompressed(blob) if encoding == "zstd" else io.BytesIO(blob)
