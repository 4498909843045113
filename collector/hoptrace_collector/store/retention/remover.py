"""Carries out a removal in batches of runs, so that the store stays usable meanwhile."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

from duckdb import DuckDBPyConnection

from hoptrace_analysis import gc_pause
from hoptrace_analysis.reports.scope import parse_time_ns
from hoptrace_collector.store import schema, spool_reader
from hoptrace_collector.store.derive.related_traces import RelatedTraces
from hoptrace_collector.store.derive.scheduler import Scheduler
from hoptrace_collector.store.derive.trace_index import StoredTrace, TraceIndex
from hoptrace_collector.store.file import DatabaseFile
from hoptrace_collector.store.retention import compaction, expiry, selection
from hoptrace_collector.store.retention.removal import RemovalRequest, RemovalResult
from hoptrace_collector.store.watermarks import exported_through
from hoptrace_collector.store.writer import Writer

_DELETE_BATCH_RUNS = 20_000
_EXPIRE_BATCH_BYTES = 12 * 2**20
_TRACE_OVERHEAD_BYTES = 4096
# This file exists until the store has been compacted, so that if a removal is interrupted, the next
# one finishes erasing its data.
_COMPACTION_PENDING_FILE = "hoptrace.wipe"
_MAX_FREE_FRACTION = 1 / 3


@dataclass(frozen=True, slots=True)
class Remover:
    folder: Path
    file: DatabaseFile
    writer: Writer
    scheduler: Scheduler

    def remove(self, removal: RemovalRequest) -> RemovalResult:
        result = RemovalResult()
        run_ids: list[str] = []
        if removal.run or removal.user:
            with self.scheduler.paused(), self.file.cursor("read") as db:
                run_ids = selection.find_by_run_or_user(db, removal.run, removal.user)
            self._delete(run_ids, None, removal, result)
        if removal.older_than:
            with self.scheduler.paused(), self.file.cursor("read") as db:
                run_ids = selection.find_ended_before(db, removal.older_than)
                exported_seq = self._exported_through(db)
            self._delete(run_ids, exported_seq, removal, result)
        if removal.content_older_than:
            self._expire(removal.content_older_than, set(run_ids), removal, result)
        if not removal.is_dry_run:
            for cutoff in filter(None, (removal.older_than, removal.content_older_than)):
                spool_reader.discard_damaged(self.folder, before_ns=parse_time_ns(cutoff))
            self._compact_if_due(result)
        return result

    def _delete(
        self,
        run_ids: list[str],
        exported_seq: int | None,
        removal: RemovalRequest,
        result: RemovalResult,
    ) -> None:
        """Delete these runs, except any with spans after `exported_seq`."""
        for start in range(0, len(run_ids), _DELETE_BATCH_RUNS):
            with self.scheduler.paused() as settings, self.file.cursor() as db:
                index = self.scheduler.deriver.index(db, schema.derived_seq(db))
                traces = _exported_traces(
                    index, run_ids[start : start + _DELETE_BATCH_RUNS], exported_seq, result
                )
                if not traces:
                    continue
                trace_ids = {trace.trace_id for trace in traces}
                result.runs += selection.count_listed_runs(db, traces)
                self._begin(db, trace_ids)
                result.spans += selection.delete_traces(db, traces)
                if removal.is_dry_run:
                    continue  # Closing the cursor rolls back.
                selection.delete_chunks(db, traces)
                if receiver_ids := {trace_id for trace_id, _, _ in index.links_to(trace_ids)}:
                    self.scheduler.deriver.rederive(
                        RelatedTraces(index, receiver_ids), db, settings
                    )
                self._commit(db, removal)
                spool_reader.discard_damaged(self.folder, trace_ids=trace_ids)

    def _expire(
        self, cutoff: str, deleted: set[str], removal: RemovalRequest, result: RemovalResult
    ) -> None:
        """Expire the content of the runs that ended before `cutoff`, except those in `deleted`."""
        with self.scheduler.paused(), self.file.cursor("read") as db:
            run_ids = selection.find_ended_before(db, cutoff, with_content=True)
            index = self.scheduler.deriver.index(db, schema.derived_seq(db))
            candidates = index.traces_in_runs_of(
                [run_id for run_id in run_ids if run_id not in deleted]
            )
            sizes = index.sizes(candidates)
        for batch in _batch_runs(candidates, sizes):
            with (
                self.scheduler.paused() as settings,
                self.file.cursor() as db,
                gc_pause.gc_paused(),
            ):
                index = self.scheduler.deriver.index(db, schema.derived_seq(db))
                traces = _exported_traces(index, batch, self._exported_through(db), result)
                result.expired_runs += selection.count_listed_runs(db, traces)
                if traces and not removal.is_dry_run:
                    self._begin(db, {trace.trace_id for trace in traces})
                    expiry.expire(self.scheduler.deriver, index, traces, settings)
                    selection.delete_chunks(db, traces)
                    self._commit(db, removal)

    def _exported_through(self, db: DuckDBPyConnection) -> int | None:
        return exported_through(self.folder, lambda sql: db.execute(sql).fetchall())

    def _begin(self, db: DuckDBPyConnection, trace_ids: set[str]) -> None:
        # In this order, the transaction sees every span that may need the traces' chunks.
        self.writer.forget_chunks(trace_ids)
        db.begin()

    def _commit(self, db: DuckDBPyConnection, removal: RemovalRequest) -> None:
        if not removal.is_routine:
            (self.folder / _COMPACTION_PENDING_FILE).touch()
        db.commit()

    def _compact_if_due(self, result: RemovalResult) -> None:
        pending_file = self.folder / _COMPACTION_PENDING_FILE
        is_due = pending_file.exists()
        if not is_due and (result.spans or result.expired_runs):
            with self.scheduler.lock, self.file.cursor() as db:
                is_due = compaction.free_fraction(db) > _MAX_FREE_FRACTION
        if is_due:
            compaction.compact(self.file, self.writer, self.scheduler)
            pending_file.unlink(missing_ok=True)


def _exported_traces(
    index: TraceIndex, run_ids: list[str], through_seq: int | None, result: RemovalResult
) -> list[StoredTrace]:
    """Return the traces of the runs that every lake has in full, and count the other runs."""
    traces = index.traces_in_runs_of(run_ids)
    unexported = {t.run_id for t in traces if through_seq is not None and t.last_seq > through_seq}
    result.unexported_runs += len(unexported)
    return [trace for trace in traces if trace.run_id not in unexported]


def _batch_runs(
    traces: list[StoredTrace], sizes: dict[str, tuple[int, int]]
) -> Iterator[list[str]]:
    """Yield batches of run ids, each small enough for its spans to fit in memory."""
    run_bytes: Counter[str] = Counter()
    for trace in sorted(traces, key=lambda stored: stored.first_seq):
        run_bytes[trace.run_id] += sizes.get(trace.trace_id, (0, 0))[1] + _TRACE_OVERHEAD_BYTES
    running_totals = accumulate(run_bytes.values())
    for _, batch in groupby(run_bytes, lambda _: next(running_totals) // _EXPIRE_BATCH_BYTES):
        yield list(batch)
