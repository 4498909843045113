"""Appends spans. Those that arrive during one commit share the next."""

from itertools import chain

import pyarrow as pa

from hoptrace_analysis.model.span import Span
from hoptrace_collector.store import rows
from hoptrace_collector.store.file import File
from hoptrace_collector.store.group_commit import GroupCommit

_COMMIT_BYTES = 16 * 2**20
# Up to this many, making a table costs more than filling it, so senders share that too.
_FEW_SPANS = 64
_LAST_SEQ = """
select greatest(highest_seq, (select max(seq) from internal.spans)) from internal.progress
"""


class Writer:
    def __init__(self, file: File) -> None:
        self._file = file
        self._commits = GroupCommit(self._commit)
        self._few = GroupCommit[list[Span]](lambda lots: self._append(list(chain(*lots))))
        # Whoever holds it may count on no span being added.
        self.lock = self._commits.lock
        with file.cursor("read") as db:
            [(self.last_seq,)] = db.sql(_LAST_SEQ).fetchall()

    def append(self, spans: list[Span]) -> None:
        """Returns once they are on disk."""
        if len(spans) <= _FEW_SPANS:
            try:
                return self._few.submit(spans)
            except (TypeError, ValueError, OverflowError):
                pass  # A span that fits no table may be another sender's.
        return self._append(spans)

    def _append(self, spans: list[Span]) -> None:
        for part in rows.slices(rows.with_sizes(rows.to_table(spans)), _COMMIT_BYTES):
            self._commits.submit(part)

    def _commit(self, parts: list[pa.Table]) -> None:
        table = pa.concat_tables(parts).combine_chunks()
        seqs = pa.arange(self.last_seq + 1, self.last_seq + 1 + len(table))
        try:
            with self._file.cursor() as db:
                self._file.expect_spans(db, table["bytes"].to_numpy())
                db.from_arrow(table.add_column(0, "seq", seqs)).insert_into("internal.spans")
        finally:
            # Also after an error, since a commit can be durable and yet fail.
            self.last_seq += len(table)
