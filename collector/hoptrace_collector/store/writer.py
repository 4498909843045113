"""Appends spans to the store. Spans that arrive during one commit share the next."""

from collections.abc import Collection, Sequence
from itertools import accumulate, chain, groupby
from typing import NamedTuple

import pyarrow as pa

from hoptrace_analysis.model.span import Span
from hoptrace_collector.store import rows
from hoptrace_collector.store.file import DatabaseFile, StoreError
from hoptrace_collector.store.group_commit import GroupCommit
from hoptrace_collector.store.prompts import write
from hoptrace_collector.store.prompts.chunks import Chunks

_COMMIT_BYTES = 16 * 2**20
# For a batch this small, creating an Arrow table costs more than filling it, so concurrent senders
# share the table as well as the commit.
_SMALL_BATCH_SPANS = 64
_LAST_SEQ = """
select greatest(highest_seq, (select max(seq) from internal.spans)) from internal.progress
"""


class _Batch(NamedTuple):
    spans: pa.Table
    chunks: dict[int, Chunks]  # Of the abridged spans, by row.


Prepared = _Batch | write.Abridged


def size_of(batch: Prepared) -> int:
    """The bytes of its table, if it has one. Each row repeats the request's resource."""
    return int(batch.spans.nbytes) if isinstance(batch, _Batch) else 0


class Writer:
    def __init__(self, file: DatabaseFile) -> None:
        self._file = file
        self._known_chunks = write.KnownChunks()
        self._splitter = write.Splitter()
        self.error: str | None = None  # Why the last commit failed, if it did.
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

    def forget_chunks(self, trace_ids: Collection[str]) -> None:
        """From now on, no new span refers to the stored chunks of these traces."""
        with self.lock:
            self._known_chunks.forget(trace_ids)

    def prepare(self, spans: list[Span]) -> Prepared:
        """Do the work that need not wait for other spans, or for the database."""
        abridged = write.abridge(spans, self._splitter)
        if len(spans) <= _SMALL_BATCH_SPANS:
            return abridged
        return _Batch(rows.to_table(abridged.spans), abridged.chunks)

    def _append(self, spans: list[Span]) -> None:
        self.append_prepared([self.prepare(spans)])

    def append_prepared(self, batches: list[Prepared]) -> None:
        table, chunks = rows.with_sizes(_table_of(batches)), _chunks_of(batches)
        start = 0
        for part in rows.split_by_size(table, _COMMIT_BYTES):
            own = {n - start: each for n, each in chunks.items() if 0 <= n - start < len(part)}
            self._commits.submit(_Batch(part, own))
            start += len(part)

    def _commit(self, batches: list[_Batch]) -> None:
        table = pa.concat_tables(batch.spans for batch in batches).combine_chunks()
        chunks = _chunks_of(batches)
        first_seq = self.last_seq + 1
        table = table.add_column(0, "seq", pa.arange(first_seq, first_seq + len(table)))
        trace_ids = table["trace_id"].to_pylist() if chunks else []
        try:
            with self._file.cursor() as db:
                self._file.check_in_place()
                self._file.track_span_sizes(db, table["bytes"].to_numpy())
                prompts = pa.nulls(len(table), write.PROMPT_TYPE)
                db.begin()
                if chunks:
                    prompts, new_chunks = self._known_chunks.add(first_seq, trace_ids, chunks)
                    db.from_arrow(new_chunks).insert_into("internal.chunks")
                db.from_arrow(table.append_column("prompt", prompts)).insert_into("internal.spans")
                db.commit()
        except BaseException as error:
            self._known_chunks.forget(trace_ids)
            self.error = str(error) if isinstance(error, StoreError) else self.error
            raise
        else:
            self.error = None
        finally:
            # Advance even after an error, because a commit can be durable and still report failure.
            self.last_seq += len(table)


def _table_of(batches: list[Prepared]) -> pa.Table:
    tables: list[pa.Table] = []
    for kind, group in groupby(batches, type):
        parts = [batch.spans for batch in group]
        tables += parts if kind is _Batch else [rows.to_table(list(chain(*parts)))]
    return pa.concat_tables(tables)


def _chunks_of(batches: Sequence[Prepared]) -> dict[int, Chunks]:
    """Return the chunks of several batches, by each span's index among all their spans."""
    starts = accumulate((len(batch.spans) for batch in batches), initial=0)
    return {
        start + index: each
        for start, batch in zip(starts, batches, strict=False)
        for index, each in batch.chunks.items()
    }
