"""The store's DuckDB file: opened with no way out, and opened again after a fatal error."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import duckdb
import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector import limits
from hoptrace_collector.store import queries, schema

FILE = "hoptrace.duckdb"
# With the default size, a checkpoint merges small groups and stalls writers for seconds. With
# these, little is rewritten and few blocks are half empty: the file is a third smaller.
_LAYOUT = "row_group_size 4096, block_size 65536"
_PATIENCE_S = 0.5
_INTERRUPTIONS = 3
# DuckDB unpacks a row group's texts all at once. Each checkpoint starts a new group, so none is
# too large for memory unless groups are merged. Once a store has many large spans, they are not.
_LARGE_SPAN_BYTES = 16 * 2**10
_MERGEABLE_BYTES = 32 * 2**20
_LARGE_SPANS = (
    f"select coalesce(sum(bytes), 0) from internal.spans where bytes > {_LARGE_SPAN_BYTES}"
)


class StoreError(HoptraceError):
    """The store cannot be read or written just now."""


class File:
    """Safe to share between threads. With no path, it is in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._location = str(path.parent if path else "the store")
        self._changed = threading.Condition()
        self._cursors: set[DuckDBPyConnection] = set()
        self._is_held = False
        self._is_broken = False
        self._large_bytes = 0
        self._db: DuckDBPyConnection | None = None
        if path is not None:
            discard_draft(path)  # Left by a process that was killed.
        with self.cursor("open"):
            pass

    @contextmanager
    def cursor(self, doing: str = "write to") -> Iterator[DuckDBPyConnection]:
        """Not to be nested: reopening waits for every cursor to be given back."""
        try:
            with self._borrowed() as db:
                db.execute("use store")
                yield db
        except duckdb.InterruptException:
            raise StoreError(f"{self._location} was being opened anew; try again") from None
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            # A checkpoint that fails, as on a full disk, leaves DuckDB unusable.
            self._is_broken |= queries.is_fatal(error)
            raise StoreError(f"cannot {doing} {self._location}: {_advice(error)}") from None

    @contextmanager
    def transaction(self) -> Iterator[DuckDBPyConnection]:
        with self.cursor() as db:
            db.begin()
            yield db
            db.commit()

    def size(self) -> int:
        """The bytes of the file and its log."""
        total = 0
        for path in (self.path, _log_of(self.path)) if self.path else ():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def expect_spans(self, db: DuckDBPyConnection, sizes: NDArray[np.int64]) -> None:
        if large := int(sizes[sizes > _LARGE_SPAN_BYTES].sum()):
            self._large_bytes += large
            if self._large_bytes > _MERGEABLE_BYTES:
                db.execute("set max_vacuum_tasks = 0")

    def replace_with(self, other: Path, afterwards: ExitStack) -> None:
        """Freeing gigabytes takes seconds, so the old file stays open until `afterwards` closes."""
        assert self.path is not None
        with self._changed:
            self._shut(_INTERRUPTIONS)  # Senders are waiting.
            if _log_of(self.path).exists():  # It would be replayed on the wrong file.
                raise StoreError(f"cannot checkpoint {self._location}; free space on its disk")
            with ExitStack() as held:
                # Not sooner: closing any handle on the live file would drop DuckDB's lock.
                if os.name == "posix":
                    held.enter_context(self.path.open("rb"))
                other.replace(self.path)
                afterwards.push(held.pop_all())

    def close(self) -> None:
        with self._changed:
            self._shut()

    @contextmanager
    def _borrowed(self) -> Iterator[DuckDBPyConnection]:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_held)
            if self._is_broken:
                self._shut()
            if self._db is None:
                self._db = self._open()
            cursor = self._db.cursor()
            self._cursors.add(cursor)
        try:
            yield cursor
        finally:
            with self._changed:
                self._cursors.remove(cursor)
                with suppress(duckdb.Error):
                    cursor.close()
                self._changed.notify_all()

    def _shut(self, interruptions: float = math.inf) -> None:
        """Connecting while the old connection is open would give the dead database again."""
        self._is_held = True
        try:
            while not self._changed.wait_for(lambda: not self._cursors, _PATIENCE_S):
                if (interruptions := interruptions - 1) < 0:
                    raise StoreError(f"a query on {self._location} will not stop; try again later")
                for cursor in self._cursors:
                    cursor.interrupt()
            db, self._db, self._is_broken = self._db, None, False
            if db is not None:
                with suppress(duckdb.Error):  # The log has all that a last checkpoint would.
                    db.close()
        finally:
            self._is_held = False
            self._changed.notify_all()

    def _open(self) -> DuckDBPyConnection:
        if self.path is not None and not self.path.exists():
            with draft_of(self.path):
                pass
            draft_path(self.path).replace(self.path)
        db = _connect(self.path)
        try:
            schema.prepare(db, self._location)
            [(self._large_bytes,)] = db.execute(_LARGE_SPANS).fetchall()
            if self._large_bytes <= _MERGEABLE_BYTES:
                db.execute("reset max_vacuum_tasks")
            db.execute(
                "set enable_external_access = false;"
                "set allowed_configs = ['max_vacuum_tasks']; set lock_configuration = true"
            )
        except BaseException:
            with suppress(duckdb.Error), closing(db):
                db.execute("pragma disable_checkpoint_on_shutdown")
            raise
        return db


def draft_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.draft")


@contextmanager
def draft_of(path: Path) -> Iterator[DuckDBPyConnection]:
    """An empty store beside `path`. Whatever stops its making, `path` is as it was."""
    draft = draft_path(path)
    discard_draft(path)
    try:
        with closing(_connect(draft)) as db:
            schema.prepare(db, str(path.parent))
            yield db
            db.execute("checkpoint")
    except BaseException:
        discard_draft(path)
        raise


def discard_draft(path: Path) -> None:
    for file in (draft_path(path), _log_of(draft_path(path))):
        file.unlink(missing_ok=True)


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _connect(path: Path | None) -> DuckDBPyConnection:
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "checkpoint_threshold": "32MB",  # Part of a checkpoint's cost grows with the store.
            "max_vacuum_tasks": 0,
            "python_enable_replacements": False,
            "memory_limit": f"{limits.memory_mb()}MiB",
            "temp_directory": f"{path}.tmp" if path else "",
        }
    )
    name = "'" + str(path or ":memory:").replace("'", "''") + "'"
    try:
        db.execute(
            f"attach {name} as store (type duckdb, {_LAYOUT});"
            "use store; set global TimeZone = 'UTC'"
        )
    except duckdb.Error as error:
        db.close()
        raise StoreError(f"cannot open {path}: {_advice(error)}") from None
    return db


def _advice(error: Exception) -> str:
    text = queries.one_line(error)
    if "No space left" in text or "File too large" in text or "quota" in text:
        return "the disk is full; free some space, and hoptrace carries on"
    if "Out of Memory" in text or "failed to allocate" in text:
        return f"it ran out of memory; raise {limits.MEMORY_MB}"
    remedies = {
        "set lock": "close the program that has it open",
        "version": "upgrade hoptrace",
        "block size": "it is no store of this hoptrace's, so move it away",
    }
    remedy = next((remedy for sign, remedy in remedies.items() if sign in text), "check its disk")
    return f"{text}; {remedy}"
