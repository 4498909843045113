"""Appends spans. Those that arrive during one commit share the next."""

import threading
from dataclasses import dataclass

import pyarrow as pa

from hoptrace_collector.store.file import File

_LAST_SEQ = """
select greatest(highest_seq, (select max(seq) from internal.spans)) from internal.progress
"""


@dataclass(slots=True)
class _Batch:
    table: pa.Table
    is_settled: bool = False
    error: BaseException | None = None


class Writer:
    def __init__(self, file: File) -> None:
        self._file = file
        # Whoever holds it may count on no span being added.
        self.lock = threading.Lock()
        self._waiting: list[_Batch] = []
        with file.cursor("read") as db:
            [(self.last_seq,)] = db.sql(_LAST_SEQ).fetchall()

    def append(self, table: pa.Table) -> None:
        """Returns once the rows are on disk."""
        batch = _Batch(table)
        self._waiting.append(batch)
        with self.lock:
            if not batch.is_settled:
                self._commit_waiting()
        if batch.error is not None:
            raise batch.error

    def _commit_waiting(self) -> None:
        batches = self._waiting[:]
        del self._waiting[: len(batches)]
        first, last = self.last_seq + 1, self.last_seq + sum(len(each.table) for each in batches)
        failure = None
        try:
            table = pa.concat_tables(batch.table for batch in batches)
            table = table.combine_chunks().add_column(0, "seq", pa.arange(first, last + 1))
            with self._file.cursor() as db:
                self._file.expect_spans(db, table["bytes"].to_numpy())
                db.from_arrow(table).insert_into("internal.spans")
        except BaseException as error:
            failure = error
        self.last_seq = last  # Also after an error, since a commit can be durable and yet fail.
        for batch in batches:
            batch.is_settled, batch.error = True, failure
