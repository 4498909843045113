"""Appends spans to the store. Spans that arrive during one commit share the next."""

from itertools import chain

import pyarrow as pa

from hoptrace_analysis.model.span import Span
from hoptrace_collector.store import rows
from hoptrace_collector.store.file import DatabaseFile
from hoptrace_collector.store.group_commit import GroupCommit

_COMMIT_BYTES = 16 * 2**20
# For a batch this small, creating an Arrow table costs more than filling it, so concurrent senders
# share the table as well as the commit.
_SMALL_BATCH_SPANS = 64
_LAST_SEQ = """
select greatest(highest_seq, (select max(seq) from internal.spans)) from internal.progress
"""


class Writer:
    def __init__(self, file: DatabaseFile) -> None:
        self._file = file
        self._commits = GroupCommit(self._commit)
        self._small_batches = GroupCommit[list[Span]](
            lambda batches: self._append(list(chain(*batches)))
        )
        # No span is added while this lock is held.
        self.lock = self._commits.lock
        with file.cursor("read") as db:
            [(self.last_seq,)] = db.sql(_LAST_SEQ).fetchall()

    def append(self, spans: list[Span]) -> None:
        """Return once the spans are on disk."""
        if len(spans) <= _SMALL_BATCH_SPANS:
            try:
                return self._small_batches.submit(spans)
            except (TypeError, ValueError, OverflowError):
                pass  # The invalid span may be another sender's, so retry alone.
        return self._append(spans)

    def _append(self, spans: list[Span]) -> None:
        for part in rows.split_by_size(rows.with_sizes(rows.to_table(spans)), _COMMIT_BYTES):
            self._commits.submit(part)

    def _commit(self, parts: list[pa.Table]) -> None:
        table = pa.concat_tables(parts).combine_chunks()
        seqs = pa.arange(self.last_seq + 1, self.last_seq + 1 + len(table))
        try:
            with self._file.cursor() as db:
                self._file.track_span_sizes(db, table["bytes"].to_numpy())
                db.from_arrow(table.add_column(0, "seq", seqs)).insert_into("internal.spans")
        finally:
            # Advance even after an error, because a commit can be durable and still report failure.
            self.last_seq += len(table)
