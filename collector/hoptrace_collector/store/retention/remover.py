"""Carries out a removal, a few runs at a time, so that the store stays in use meanwhile."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

from duckdb import DuckDBPyConnection

from hoptrace_analysis import gc_pause
from hoptrace_analysis.pricing.custom_prices import CustomPrices
from hoptrace_analysis.reports.scope import parse_time_ns
from hoptrace_collector.store import schema, spool_reader
from hoptrace_collector.store.derive.deriver import Deriver
from hoptrace_collector.store.derive.related_traces import RelatedTraces
from hoptrace_collector.store.derive.trace_index import Keys, Stored
from hoptrace_collector.store.file import File
from hoptrace_collector.store.retention import compaction, expiry, selection
from hoptrace_collector.store.retention.removal import Removal, Removed
from hoptrace_collector.store.watermarks import exported_through
from hoptrace_collector.store.writer import Writer

_RUNS_TO_DELETE = 20_000
_BYTES_TO_EXPIRE = 12 * 2**20
_BYTES_FOR_A_TRACE = 4096
# Stays until the file has been written anew, so that the next removal finishes one cut short.
_WIPE_OWED = "hoptrace.wipe"
_TOLERATED_FREE_SHARE = 1 / 3


@dataclass(frozen=True, slots=True)
class Remover:
    folder: Path
    file: File
    writer: Writer
    deriver: Deriver
    # Catches up, then holds attribution off, and gives the prices that made the facts.
    settled: Callable[[], AbstractContextManager[CustomPrices]]

    def carry_out(self, removal: Removal) -> Removed:
        removed = Removed()
        doomed: list[str] = []
        if removal.run or removal.user:
            with self.settled(), self.file.cursor("read") as db:
                doomed = selection.named(db, removal.run, removal.user)
            self._delete(doomed, None, removal, removed)
        if removal.older_than:
            with self.settled(), self.file.cursor("read") as db:
                doomed = selection.ended_before(db, removal.older_than)
                exported = self._exported_through(db)
            self._delete(doomed, exported, removal, removed)
        if removal.content_older_than:
            self._expire(removal.content_older_than, set(doomed), removal, removed)
        if not removal.is_dry_run:
            for moment in filter(None, (removal.older_than, removal.content_older_than)):
                spool_reader.discard_damaged(self.folder, before_ns=parse_time_ns(moment))
            self._compact_if_due(removed)
        return removed

    def _delete(
        self, run_ids: list[str], exported: int | None, removal: Removal, removed: Removed
    ) -> None:
        for start in range(0, len(run_ids), _RUNS_TO_DELETE):
            with self.settled() as prices, self.file.cursor() as db:
                keys = self.deriver.keys(db, schema.derived_seq(db))
                traces = _exported(
                    keys, run_ids[start : start + _RUNS_TO_DELETE], exported, removed
                )
                if not traces:
                    continue
                trace_ids = {trace.trace_id for trace in traces}
                removed.runs += selection.count_listed(db, traces)
                db.begin()
                removed.spans += selection.delete(db, traces)
                if removal.is_dry_run:
                    continue  # Closing the cursor rolls back.
                if receivers := {trace_id for trace_id, _, _ in keys.links_to(trace_ids)}:
                    self.deriver.redo(RelatedTraces(keys, receivers), db, prices)
                self._commit(db, removal)
                spool_reader.discard_damaged(self.folder, trace_ids=trace_ids)

    def _expire(self, moment: str, deleted: set[str], removal: Removal, removed: Removed) -> None:
        with self.settled(), self.file.cursor("read") as db:
            run_ids = selection.ended_before(db, moment, with_content=True)
            keys = self.deriver.keys(db, schema.derived_seq(db))
            due = keys.runs_of([run_id for run_id in run_ids if run_id not in deleted])
            slices = list(_slices(due, selection.sizes(db, due))) if due else []
        for chosen in slices:
            with self.settled() as prices, self.file.cursor() as db, gc_pause.gc_paused():
                keys = self.deriver.keys(db, schema.derived_seq(db))
                traces = _exported(keys, chosen, self._exported_through(db), removed)
                removed.expired_runs += selection.count_listed(db, traces)
                if traces and not removal.is_dry_run:
                    db.begin()
                    expiry.expire(self.deriver, keys, traces, prices)
                    self._commit(db, removal)

    def _exported_through(self, db: DuckDBPyConnection) -> int | None:
        return exported_through(self.folder, lambda sql: db.execute(sql).fetchall())

    def _commit(self, db: DuckDBPyConnection, removal: Removal) -> None:
        if not removal.is_routine:
            (self.folder / _WIPE_OWED).touch()
        db.commit()

    def _compact_if_due(self, removed: Removed) -> None:
        owed = self.folder / _WIPE_OWED
        with self.settled():
            is_due = owed.exists()
            if not is_due and (removed.spans or removed.expired_runs):
                with self.file.cursor() as db:
                    is_due = compaction.free_share(db) > _TOLERATED_FREE_SHARE
            if is_due:
                compaction.compact(self.file, self.writer)
                owed.unlink(missing_ok=True)


def _exported(
    keys: Keys, run_ids: list[str], through_seq: int | None, removed: Removed
) -> list[Stored]:
    """The traces of those runs that every lake has, whole."""
    traces = keys.runs_of(run_ids)
    waiting = {t.run_id for t in traces if through_seq is not None and t.last_seq > through_seq}
    removed.unexported_runs += len(waiting)
    return [trace for trace in traces if trace.run_id not in waiting]


def _slices(traces: list[Stored], sizes: dict[str, int]) -> Iterator[list[str]]:
    """Run ids, as many at a time as are fit to be in memory."""
    runs: Counter[str] = Counter()
    for trace in sorted(traces, key=lambda each: each.first_seq):
        runs[trace.run_id] += sizes.get(trace.trace_id, 0) + _BYTES_FOR_A_TRACE
    so_far = accumulate(runs.values())
    for _, alike in groupby(runs, lambda _: next(so_far) // _BYTES_TO_EXPIRE):
        yield list(alike)
