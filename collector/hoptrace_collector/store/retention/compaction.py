"""Writes a store anew. DuckDB reuses freed space, but neither gives it back nor wipes it."""

import time
from contextlib import ExitStack

from duckdb import DuckDBPyConnection, Error

from hoptrace_analysis import facts
from hoptrace_collector.store.file import File, StoreError, discard_draft, draft_of, draft_path
from hoptrace_collector.store.queries import one_line
from hoptrace_collector.store.rows import registered
from hoptrace_collector.store.writer import Writer

_SLICE_ROWS = 65_536
_SLICE_BYTES = 32 * 2**20
# The spans that arrive meanwhile are copied after, and only the last few with senders waiting.
_ROUNDS = 20
_LAST_ROUND_S = 0.25
_SLICES = f"""
select max(seq) from (
    select seq, sum(bytes) over (order by seq rows unbounded preceding) as so_far
    from internal.spans where seq > ? and seq <= ?
) group by so_far // {_SLICE_BYTES} order by 1
"""


def free_share(db: DuckDBPyConnection) -> float:
    db.execute("checkpoint")
    [(total, free)] = db.execute(
        "select total_blocks, free_blocks from pragma_database_size() where database_name = 'store'"
    ).fetchall()
    return float(free / (total or 1))


def compact(file: File, writer: Writer) -> None:
    """No facts may be derived meanwhile. Spans may be added."""
    assert file.path is not None
    is_locked = False
    afterwards = ExitStack()
    try:
        with draft_of(file.path) as draft:
            for name in ("progress", "own_prices", *(table.name for table in facts.TABLES)):
                _copy_table(file, draft, name)
            copied = 0
            for _ in range(_ROUNDS):
                began = time.monotonic()
                copied = _copy_spans(file, draft, copied, writer.last_seq)
                draft.execute("checkpoint")
                if time.monotonic() - began < _LAST_ROUND_S:
                    break
            is_locked = writer.lock.acquire()
            _copy_spans(file, draft, copied, writer.last_seq)
        file.replace_with(draft_path(file.path), afterwards)
    except (Error, OSError) as error:
        raise StoreError(
            f"the data is removed, but {file.path} could not be written anew ({one_line(error)}); "
            "make room for a second copy, and run the command again"
        ) from None
    finally:
        discard_draft(file.path)
        if is_locked:
            writer.lock.release()
        afterwards.close()


def _copy_table(file: File, draft: DuckDBPyConnection, name: str) -> None:
    draft.execute(f"delete from internal.{name}")
    with file.cursor("read") as db:
        for rows in db.sql(f"from internal.{name}").to_arrow_reader(_SLICE_ROWS):
            with registered(draft, "rows", rows):
                draft.execute(f'insert into internal.{name} from "rows"')


def _copy_spans(file: File, draft: DuckDBPyConnection, after: int, through: int) -> int:
    with file.cursor("read") as db:
        while after < through:
            most = min(after + _SLICE_ROWS, through)
            for (end,) in db.execute(_SLICES, [after, most]).fetchall():
                select = f"from internal.spans where seq > {after} and seq <= {end}"
                with registered(draft, "rows", db.sql(select).to_arrow_table()):
                    draft.execute('insert into internal.spans from "rows"')
                after = end
            after = most
    return through
