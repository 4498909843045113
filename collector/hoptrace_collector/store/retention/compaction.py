"""Compacts a store by copying it to a new file.

DuckDB reuses freed space, but it neither returns that space to the disk nor erases what was there.
"""

import time
from contextlib import ExitStack

from duckdb import DuckDBPyConnection, Error

from hoptrace_analysis import facts
from hoptrace_collector.store import schema
from hoptrace_collector.store.derive.scheduler import Scheduler
from hoptrace_collector.store.file import (
    DatabaseFile,
    StoreError,
    delete_temporary_store,
    new_temporary_store,
    temporary_path,
)
from hoptrace_collector.store.queries import one_line_message
from hoptrace_collector.store.rows import insert
from hoptrace_collector.store.writer import Writer

_SLICE_ROWS = 32_768
_CHUNK_ROWS = 8192
_SLICE_BYTES = 16 * 2**20
# Spans that arrive during the copy are copied in further rounds. Senders are blocked only for the
# last round, which starts once a round is this quick.
_MAX_ROUNDS = 20
_LAST_ROUND_S = 0.25
_SLICE_ENDS = f"""
select max(seq) from (
    select seq, sum(bytes) over (order by seq rows unbounded preceding) as total_bytes
    from internal.spans where seq > ? and seq <= ?
) group by total_bytes // {_SLICE_BYTES} order by 1
"""


def free_fraction(db: DuckDBPyConnection) -> float:
    """Return the fraction of the file's blocks that are free."""
    db.execute("checkpoint")
    [(total, free)] = db.execute(
        "select total_blocks, free_blocks from pragma_database_size() where database_name = 'store'"
    ).fetchall()
    return float(free / (total or 1))


def compact(file: DatabaseFile, writer: Writer, scheduler: Scheduler) -> None:
    """Rewrite the file, while spans are added and attributed, and reports are read.

    The new file has the facts as they were at the start, so later spans are attributed again.
    """
    assert file.path is not None
    locks, cleanup = ExitStack(), ExitStack()
    try:
        with file.sharing_memory(), new_temporary_store(file.path) as new_db:
            first_at = time.monotonic()
            _copy_facts(file, new_db)
            copied_seq = _copy_spans(file, new_db, 0, writer.last_seq)
            # Spans may arrive faster than they are attributed, so at most double the time taken.
            deadline = 2 * time.monotonic() - first_at
            for _ in range(_MAX_ROUNDS):
                started_at = time.monotonic()
                copied_seq = _copy_spans(file, new_db, copied_seq, writer.last_seq)
                scheduler.attribute_copy(new_db, copied_seq, deadline)
                new_db.execute("checkpoint")
                if time.monotonic() - started_at < _LAST_ROUND_S:
                    break
            locks.enter_context(scheduler.lock)
            locks.enter_context(writer.lock)
            _copy_spans(file, new_db, copied_seq, writer.last_seq)
        with scheduler.replacing_file():
            file.replace_with(temporary_path(file.path), cleanup)
    except (Error, OSError) as error:
        raise StoreError(
            f"the data is removed, but {file.path} could not be compacted "
            f"({one_line_message(error)}); make room for a second copy, and run the command again"
        ) from None
    finally:
        delete_temporary_store(file.path)
        locks.close()
        cleanup.close()


def _copy_facts(file: DatabaseFile, new_db: DuckDBPyConnection) -> None:
    with file.cursor("read") as db:
        db.execute("begin transaction read only")
        for name in (*schema.SETTINGS_TABLES, *(table.name for table in facts.TABLES)):
            new_db.execute(f"delete from internal.{name}")
            _copy_rows(db, new_db, name, "true")


def _copy_rows(db: DuckDBPyConnection, new_db: DuckDBPyConnection, name: str, where: str) -> None:
    batch_rows = _CHUNK_ROWS if name == "chunks" else _SLICE_ROWS
    for rows in db.sql(f"from internal.{name} where {where}").to_arrow_reader(batch_rows):
        insert(new_db, name, rows)


def _copy_spans(file: DatabaseFile, new_db: DuckDBPyConnection, after: int, through: int) -> int:
    first = after
    with file.cursor("read") as db:
        while after < through:
            limit = min(after + _SLICE_ROWS, through)
            for (end,) in db.execute(_SLICE_ENDS, [after, limit]).fetchall():
                _copy_rows(db, new_db, "spans", f"seq > {after} and seq <= {end}")
                after = end
            after = limit
        _copy_rows(db, new_db, "chunks", f"seq > {first} and seq <= {through}")
    return through
