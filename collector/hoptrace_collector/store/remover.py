"""Carries out a removal, a few runs at a time, so that the store stays in use meanwhile."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from hoptrace_analysis import garbage
from hoptrace_analysis.price_book import PriceBook
from hoptrace_collector.lake.marks import exported_through
from hoptrace_collector.removal import Removal, Removed
from hoptrace_collector.store import compaction, expiry, retention, schema
from hoptrace_collector.store.derive import Deriver
from hoptrace_collector.store.file import File
from hoptrace_collector.store.keys import Keys, Stored
from hoptrace_collector.store.writer import Writer

_RUNS_TO_DELETE = 20_000
_SPANS_TO_EXPIRE = 8192
_TOLERATED_FREE_SHARE = 1 / 3


@dataclass(frozen=True, slots=True)
class Remover:
    folder: Path
    file: File
    writer: Writer
    deriver: Deriver
    # Catches up, then holds attribution off, and gives the prices that made the facts.
    settled: Callable[[], AbstractContextManager[PriceBook]]

    def carry_out(self, removal: Removal) -> Removed:
        removed = Removed()
        doomed: list[str] = []
        if removal.run or removal.user:
            with self.settled(), self.file.cursor("read") as db:
                doomed = retention.named(db, removal.run, removal.user)
            self._delete(doomed, None, removal, removed)
        if removal.older_than:
            with self.settled(), self.file.cursor("read") as db:
                doomed = retention.ended_before(db, removal.older_than)
            self._delete(doomed, exported_through(self.folder), removal, removed)
        if removal.content_older_than:
            self._expire(removal.content_older_than, set(doomed), removal, removed)
        if not removal.is_dry_run and self._is_worth_compacting(removal, removed):
            with self.settled():
                compaction.compact(self.file, self.writer)
        return removed

    def _delete(
        self, run_ids: list[str], exported: int | None, removal: Removal, removed: Removed
    ) -> None:
        for start in range(0, len(run_ids), _RUNS_TO_DELETE):
            with self.settled(), self.file.cursor() as db:
                keys = self.deriver.keys(db, schema.derived_seq(db))
                chosen = run_ids[start : start + _RUNS_TO_DELETE]
                if traces := _exported(keys, chosen, exported, removed):
                    removed.runs += retention.count_listed(db, traces)
                    db.begin()
                    removed.spans += retention.delete(db, traces)
                    db.rollback() if removal.is_dry_run else db.commit()

    def _expire(self, moment: str, deleted: set[str], removal: Removal, removed: Removed) -> None:
        with self.settled(), self.file.cursor("read") as db:
            run_ids = retention.ended_before(db, moment, with_content=True)
            keys = self.deriver.keys(db, schema.derived_seq(db))
            due = [run_id for run_id in run_ids if run_id not in deleted]
            slices = list(_slices(keys.runs_of(due)))
        for chosen in slices:
            with self.settled() as prices, self.file.cursor() as db, garbage.left_alone():
                keys = self.deriver.keys(db, schema.derived_seq(db))
                traces = _exported(keys, chosen, exported_through(self.folder), removed)
                removed.expired_runs += retention.count_listed(db, traces)
                if traces and not removal.is_dry_run:
                    db.begin()
                    expiry.expire(self.deriver, keys, traces, prices)
                    db.commit()

    def _is_worth_compacting(self, removal: Removal, removed: Removed) -> bool:
        has_removed = bool(removed.spans or removed.expired_runs)
        if has_removed != removal.is_routine:
            return has_removed
        with self.settled(), self.file.cursor() as db:
            return compaction.free_share(db) > _TOLERATED_FREE_SHARE


def _exported(
    keys: Keys, run_ids: list[str], through_seq: int | None, removed: Removed
) -> list[Stored]:
    """The traces of those runs that every lake has, whole."""
    traces = keys.runs_of(run_ids)
    waiting = {t.run_id for t in traces if through_seq is not None and t.last_seq > through_seq}
    removed.unexported_runs += len(waiting)
    return [trace for trace in traces if trace.run_id not in waiting]


def _slices(traces: list[Stored]) -> Iterator[list[str]]:
    """Run ids, by stretches of the spans' table, which bounds what is in memory at once."""
    run_ids: list[str] = []
    start = 0
    for trace in sorted(traces, key=lambda each: each.first_seq):
        if trace.trace_id != trace.run_id:
            continue
        if run_ids and trace.first_seq > start + _SPANS_TO_EXPIRE:
            yield run_ids
            run_ids = []
        if not run_ids:
            start = trace.first_seq
        run_ids.append(trace.run_id)
    if run_ids:
        yield run_ids
