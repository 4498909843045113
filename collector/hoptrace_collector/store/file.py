"""The store's DuckDB file.

It is opened with access to other files and the network disabled, and is reopened after a fatal
error.
"""

import math
import os
import re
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
from hoptrace_collector.store.prompts import read

DATABASE_FILE = "hoptrace.duckdb"
# With the default row group size, a checkpoint merges small groups and stalls writers for seconds.
# With these sizes, little is rewritten and few blocks are half empty: the file is a third smaller.
ROW_GROUP_SIZE = 4096
_STORAGE_OPTIONS = f"row_group_size {ROW_GROUP_SIZE}, block_size 65536"
# The parts of the memory limit that a store and its new copy each have during compaction.
_SHARED_MEMORY, _TEMPORARY_MEMORY = 0.35, 0.3
_INTERRUPT_AFTER_S = 0.5
_MAX_INTERRUPTS = 3
# DuckDB decompresses all the strings of a row group at once. Each checkpoint starts a new group, so
# a group outgrows memory only if groups are merged. Merging is therefore turned off once a store
# has many large spans.
_LARGE_SPAN_BYTES = 16 * 2**10
_MAX_MERGEABLE_BYTES = 32 * 2**20
_LARGE_BYTES_SQL = (
    f"select coalesce(sum(bytes), 0) from internal.spans where bytes > {_LARGE_SPAN_BYTES}"
)
_DAMAGE_FIX = (
    f"the store is damaged. Move {DATABASE_FILE} and its .wal file away, then either copy a "
    "backup into their place, or restore from a lake with `hoptrace import LAKE`"
)


class StoreError(HoptraceError):
    """The store cannot be read or written at the moment."""


class StoppingError(StoreError):
    """The store is being closed."""


class DatabaseFile:
    """A thread-safe handle on the database. With no path, the database is in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._location = str(path.parent if path else "the store")
        self._condition = threading.Condition()
        self._cursors: set[DuckDBPyConnection] = set()
        self._is_disconnecting = False
        self._is_broken = False
        self._large_bytes = 0
        self._identity: tuple[int, int] | None = None
        self._db: DuckDBPyConnection | None = None
        if path is not None:
            delete_temporary_store(path)  # A process that was killed may have left one.
        with self.cursor("open"):
            pass

    @contextmanager
    def cursor(self, action: str = "write to") -> Iterator[DuckDBPyConnection]:
        """Yield a cursor, and turn DuckDB's failures into `StoreError`, as "cannot {action} ...".

        Do not nest calls: reopening the file waits for every cursor to be returned.
        """
        try:
            with self._borrow_cursor() as db:
                db.execute("use store")
                yield db
        except duckdb.InterruptException:
            raise StoreError(f"{self._location} was being reopened; try again") from None
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            # A failed checkpoint, as on a full disk, leaves DuckDB unusable until it is reopened.
            self._is_broken |= queries.is_fatal(error)
            raise StoreError(
                f"cannot {action} {self._location}: {_describe_error(error)}"
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[DuckDBPyConnection]:
        with self.cursor() as db:
            db.begin()
            yield db
            db.commit()

    def check_in_place(self) -> None:
        """Raise if the open file has been removed or replaced. DuckDB would go on writing to it."""
        if self.path is not None and _identity(self.path) != self._identity:
            raise StoreError(
                f"{self._location} has been removed or replaced; restart the collector"
            )

    @contextmanager
    def sharing_memory(self) -> Iterator[None]:
        """Use less memory for the length of the block, to leave some for a temporary store."""

        def set_limit(share: float) -> None:
            # It fails if running queries already hold more, and then they need it.
            with suppress(StoreError), self.cursor() as db:
                db.execute(f"set memory_limit = '{limits.memory_mb() * share}MiB'")

        set_limit(_SHARED_MEMORY)
        try:
            yield
        finally:
            set_limit(1)

    def size(self) -> int:
        """Return the size in bytes of the file and its write-ahead log."""
        total = 0
        for path in (self.path, _wal_path(self.path)) if self.path else ():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def track_span_sizes(self, db: DuckDBPyConnection, sizes: NDArray[np.int64]) -> None:
        """Count the large spans about to be added. If there are many, stop merging row groups."""
        if large_bytes := int(sizes[sizes > _LARGE_SPAN_BYTES].sum()):
            self._large_bytes += large_bytes
            if self._large_bytes > _MAX_MERGEABLE_BYTES:
                db.execute("set max_vacuum_tasks = 0")

    def replace_with(self, replacement: Path, cleanup: ExitStack) -> None:
        """Swap in another database file.

        Freeing gigabytes of disk takes seconds, so the old file is held open until the caller
        closes `cleanup`.
        """
        assert self.path is not None
        with self._condition:
            self._disconnect(_MAX_INTERRUPTS)  # Senders are blocked, so do not wait for ever.
            if _wal_path(self.path).exists():  # It would be replayed on the new file.
                raise StoreError(f"cannot checkpoint {self._location}; free space on its disk")
            with ExitStack() as old_file:
                # Open it only now: closing any handle on the live file would drop DuckDB's lock.
                if os.name == "posix":
                    old_file.enter_context(self.path.open("rb"))
                replacement.replace(self.path)
                cleanup.push(old_file.pop_all())

    def close(self) -> None:
        with self._condition:
            self._disconnect()

    @contextmanager
    def _borrow_cursor(self) -> Iterator[DuckDBPyConnection]:
        with self._condition:
            self._condition.wait_for(lambda: not self._is_disconnecting)
            if self._is_broken:
                self._disconnect()
            if self._db is None:
                self._db = self._open()
            cursor = self._db.cursor()
            self._cursors.add(cursor)
        try:
            yield cursor
        finally:
            with self._condition:
                self._cursors.remove(cursor)
                with suppress(duckdb.Error):
                    cursor.close()
                self._condition.notify_all()

    def _disconnect(self, interrupts_left: float = math.inf) -> None:
        """Close the connection once every cursor is returned, interrupting slow queries.

        It must be closed before reconnecting, or DuckDB would return the same broken database.
        """
        self._is_disconnecting = True
        try:
            while not self._condition.wait_for(lambda: not self._cursors, _INTERRUPT_AFTER_S):
                if (interrupts_left := interrupts_left - 1) < 0:
                    raise StoreError(f"a query on {self._location} will not stop; try again later")
                for cursor in self._cursors:
                    cursor.interrupt()
            db, self._db, self._is_broken = self._db, None, False
            if db is not None:
                # If the last checkpoint fails, the log has the data.
                with suppress(duckdb.Error):
                    db.close()
        finally:
            self._is_disconnecting = False
            self._condition.notify_all()

    def _open(self) -> DuckDBPyConnection:
        if self.path is not None and not self.path.exists():
            with new_temporary_store(self.path):
                pass
            temporary_path(self.path).replace(self.path)
        db = _connect(self.path)
        self._identity = _identity(self.path) if self.path else None
        try:
            schema.prepare(db, self._location)
            [(self._large_bytes,)] = db.execute(_LARGE_BYTES_SQL).fetchall()
            if self._large_bytes <= _MAX_MERGEABLE_BYTES:
                db.execute("reset max_vacuum_tasks")
            db.execute(
                "set enable_external_access = false;"
                "set allowed_configs = ['max_vacuum_tasks', 'memory_limit'];"
                "set lock_configuration = true"
            )
        except BaseException:
            with suppress(duckdb.Error), closing(db):
                db.execute("pragma disable_checkpoint_on_shutdown")
            raise
        return db


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def temporary_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.draft")


@contextmanager
def new_temporary_store(path: Path) -> Iterator[DuckDBPyConnection]:
    """Create an empty store at `temporary_path(path)`. Any failure leaves `path` untouched."""
    temporary = temporary_path(path)
    delete_temporary_store(path)
    try:
        with closing(_connect(temporary, _TEMPORARY_MEMORY)) as db:
            schema.prepare(db, str(path.parent))
            yield db
            db.execute("checkpoint")
    except BaseException:
        delete_temporary_store(path)
        raise


def delete_temporary_store(path: Path) -> None:
    for file in (temporary_path(path), _wal_path(temporary_path(path))):
        file.unlink(missing_ok=True)


def _wal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _connect(path: Path | None, memory_share: float = 1) -> DuckDBPyConnection:
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "checkpoint_threshold": "32MB",  # Part of a checkpoint's cost grows with the store.
            "max_vacuum_tasks": 0,
            "python_enable_replacements": False,
            "memory_limit": f"{limits.memory_mb() * memory_share}MiB",
            "temp_directory": f"{path}.tmp" if path else "",
        }
    )
    read.register(db)
    quoted_path = "'" + str(path or ":memory:").replace("'", "''") + "'"
    try:
        db.execute(
            f"attach {quoted_path} as store (type duckdb, {_STORAGE_OPTIONS});"
            "use store; set global TimeZone = 'UTC'"
        )
    except duckdb.Error as error:
        db.close()
        raise StoreError(f"cannot open {path}: {_describe_error(error)}") from None
    return db


def _describe_error(error: Exception) -> str:
    """Return the cause of a DuckDB error and its fix, in one line."""
    text = queries.one_line_message(error)
    if "No space left" in text or "File too large" in text or "quota" in text:
        return "the disk is full; free some space, and hoptrace will continue"
    if "Out of Memory" in text or "failed to allocate" in text:
        return f"it ran out of memory; raise {limits.MEMORY_MB}"
    if re.search("[Cc]orrupt|checksum|not a valid DuckDB|Could not read|replaying WAL", text):
        return f"{text}; {_DAMAGE_FIX}"
    fixes = {
        "set lock": "close the program that has it open",
        "version": "upgrade hoptrace",
        "block size": "it is not a store that this hoptrace can read, so move it away",
    }
    fix = next((fix for phrase, fix in fixes.items() if phrase in text), "check its disk")
    return f"{text}; {fix}"
