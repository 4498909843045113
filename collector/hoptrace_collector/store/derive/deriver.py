"""Brings the facts up to date with the spans, one pass at a time.

A pass first attributes, on every core, the traces that appear to be complete runs on their own. The
rest are then attributed in this process, together with all their related traces. A long trace takes
an increment instead. While the facts of one pass are being stored, the workers start on the new
traces of the next.
"""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from hoptrace_analysis import facts, gc_pause
from hoptrace_analysis.attribution.settings import Settings
from hoptrace_analysis.facts import batch
from hoptrace_collector.store import schema
from hoptrace_collector.store.derive import increments, passes, single_trace
from hoptrace_collector.store.derive.related_traces import RelatedTraces
from hoptrace_collector.store.derive.single_trace import AttributionResult
from hoptrace_collector.store.derive.trace_index import (
    BloomFilter,
    StoredTrace,
    TraceIndex,
    select_span_rows,
)
from hoptrace_collector.store.derive.workers import Workers
from hoptrace_collector.store.rows import id_table, insert, registered, rows_of

_LOOK_AHEAD_MIN_SPANS = 6144
_START_WORKERS_MIN_SPANS = 20_000
_MIXED_TRACES = 256  # If a pass has to reload this many traces, their spans are arriving mixed.


@dataclass(frozen=True, slots=True)
class _Pass:
    """One pass, which covers at least the spans with `after < seq <= through`."""

    after: int
    through: int
    settings: Settings
    new_rows: pa.Table
    trace_ids: set[str]
    # The traces whose attribution started early, because no stored run could include them, and the
    # futures of that work.
    started_early: set[str] = field(default_factory=set)
    futures: list[Future[AttributionResult]] = field(default_factory=list)


class Deriver:
    """Runs the passes. It is not thread-safe."""

    def __init__(self, cursor: Callable[[], AbstractContextManager[DuckDBPyConnection]]) -> None:
        self._cursor = cursor
        self.workers = Workers()
        self._filters: dict[str, BloomFilter] = {}
        self._passes = 0
        self._is_mixed = False
        self._next_pass: _Pass | None = None

    def advance(self, last_seq: Callable[[], int], settings: Settings) -> int:
        """Run one pass towards the last span, and return the seq that the facts then reach."""
        current, self._next_pass = self._next_pass, None
        with gc_pause.gc_paused(), self._cursor() as db:
            # Read it every time, because a commit can be durable and still report failure.
            after, target = schema.derived_seq(db), last_seq()
            if after >= target:
                return after
            self._passes += 1
            # Bloom filters do not pay off for a command that makes only one pass.
            if self._passes == 2:
                columns = {"traces": "trace_id", "links": "linked_id"}
                self._filters = {
                    name: BloomFilter(db, name, column) for name, column in columns.items()
                }
            if target - after >= _START_WORKERS_MIN_SPANS:
                self.workers.start()
            if current is None or current.after != after or current.settings != settings:
                current = self._plan_pass(db, after, target, settings)
            self._run_pass(current, self.index(db, after), last_seq)
            return current.through

    def refresh(self, index: TraceIndex, traces: list[StoredTrace], settings: Settings) -> None:
        """Attribute stored traces again. They must include every trace of each of their runs."""
        seq, no_rows = schema.derived_seq(index.db), select_span_rows(index.db, "false")
        with gc_pause.gc_paused():
            current = _Pass(seq, seq, settings, no_rows, {trace.trace_id for trace in traces})
            self._run_pass(current, index, lambda: seq)

    def replace(
        self,
        index: TraceIndex,
        trace: StoredTrace,
        result: AttributionResult | None,
        settings: Settings,
    ) -> None:
        """Store `result`, the facts of a trace as it once was, and add its later spans to them.

        If that cannot be done, or the trace does not stand alone, it is attributed again here.
        """
        now, *others = traces = index.traces_in_runs_of([trace.trace_id])
        if (
            result is None
            or result.non_standalone_ids
            or others
            or index.find_duplicate_calls(result.facts["call_keys"])
        ):
            self.refresh(index, traces, settings)
            return
        [later_rows] = index.load_rows([now._replace(first_seq=trace.last_seq + 1)])
        index.db.begin()
        self._store_result(index.db, {now.run_id: now.run_start_ns}, result)
        if later_rows.num_rows:
            then = index.traces_in_runs_of([trace.trace_id])
            increment = self._increment(index, then, later_rows, settings)
            if not increment.traces:
                index.db.rollback()
                self.refresh(index, traces, settings)
                return
            increment.store(index.db)
            _delete_spans(index.db, increment.superseded_seqs)
        index.db.commit()

    def forget_next_pass(self) -> None:
        self._next_pass = None

    def rederive(self, related: RelatedTraces, db: DuckDBPyConnection, settings: Settings) -> None:
        """Replace the facts of a set of related traces, within the caller's transaction."""
        tables = batch.compute_facts(
            list(related.traces.values()), related.reference_only, settings
        )
        result = AttributionResult(
            related.records.add_seq_ranges(tables),
            related.records.superseded_seqs(related.traces),
            [],
        )
        self._store_result(db, related.stale_run_starts, result)

    def index(self, db: DuckDBPyConnection, through_seq: int) -> TraceIndex:
        return TraceIndex(db, self._filters, through_seq)

    def _plan_pass(
        self, db: DuckDBPyConnection, after: int, target: int, settings: Settings
    ) -> _Pass:
        self._is_mixed &= target - after > passes.PASS_SPANS
        plan = passes.by_trace if self._is_mixed else passes.by_arrival
        through, rows = plan(db, after, target)
        return _Pass(after, through, settings, rows, set(pc.unique(rows["trace_id"]).to_pylist()))

    def _run_pass(self, current: _Pass, index: TraceIndex, last_seq: Callable[[], int]) -> None:
        stored = index.traces_in_runs_of(current.trace_ids)
        traces_per_run = Counter(trace.run_id for trace in stored)
        linked = {linked_id for _, linked_id, _ in index.links_to(current.trace_ids)}
        in_multi_trace_run = {
            trace.trace_id for trace in stored if traces_per_run[trace.run_id] > 1
        }
        needs_related = ((linked | in_multi_trace_run) & current.trace_ids) - current.started_early
        stored_standalone = [
            t for t in stored if traces_per_run[t.run_id] == 1 and t.trace_id not in needs_related
        ]
        increment = self._increment(index, stored_standalone, current.new_rows, current.settings)
        extended = {trace.trace_id for trace in increment.traces}
        stored_standalone = [t for t in stored_standalone if t.trace_id not in extended]
        self._is_mixed |= len(stored_standalone) >= _MIXED_TRACES and current.new_rows.num_rows > 0
        whole_ids = current.trace_ids - needs_related - current.started_early - extended
        rows = [*index.load_rows(stored_standalone), rows_of(current.new_rows, whole_ids)]
        futures = current.futures + self.workers.submit(pa.concat_tables(rows), current.settings)
        self._look_ahead(current, index, last_seq())
        result = single_trace.combine([future.result() for future in futures])
        self._look_ahead(current, index, last_seq())

        needs_related.update(result.non_standalone_ids)
        stale_run_starts = {
            t.run_id: t.run_start_ns for t in stored_standalone if t.trace_id not in needs_related
        }
        index.db.begin()  # The facts and `derived_seq` must change together.
        self._store_result(index.db, stale_run_starts, result)
        increment.store(index.db)
        _delete_spans(index.db, increment.superseded_seqs)
        # These were attributed as standalone, but may report the same call as another trace.
        for tables in filter(None, (result.facts, increment.new_rows)):
            linked.update(new_id for _, new_id in index.find_duplicate_calls(tables["call_keys"]))
        if needs_related or linked:
            related = RelatedTraces(
                index, needs_related | linked, rows_of(current.new_rows, needs_related)
            )
            self.rederive(related, index.db, current.settings)
        schema.set_derived_seq(index.db, current.through)
        index.db.commit()

    def _increment(
        self, index: TraceIndex, traces: list[StoredTrace], rows: pa.Table, settings: Settings
    ) -> increments.Increment:
        def attribute(rows: pa.Table) -> AttributionResult:
            return single_trace.combine([f.result() for f in self.workers.submit(rows, settings)])

        return increments.compute(index.db, traces if rows.num_rows else [], rows, attribute)

    def _look_ahead(self, current: _Pass, index: TraceIndex, target: int) -> None:
        """If the backlog is large, plan the next pass and start the workers on its new traces."""
        if (
            self._next_pass
            or self._is_mixed
            or not self.workers.are_started
            or target - current.through < _LOOK_AHEAD_MIN_SPANS
        ):
            return
        next_pass = self._next_pass = self._plan_pass(
            index.db, current.through, target, current.settings
        )
        early_ids = next_pass.started_early
        early_ids.update(next_pass.trace_ids - current.trace_ids)
        early_ids.difference_update(trace.trace_id for trace in index.traces_in_runs_of(early_ids))
        rows = rows_of(next_pass.new_rows, early_ids)
        next_pass.futures.extend(self.workers.submit(rows, current.settings))

    def _store_result(
        self, db: DuckDBPyConnection, stale_run_starts: dict[str, int], result: AttributionResult
    ) -> None:
        """Replace the facts of the stale runs, and delete the rows of superseded spans."""
        drop_facts(db, stale_run_starts)
        _delete_spans(db, result.superseded_seqs)
        for name, table in result.facts.items():
            insert(db, name, table)
        for name, bloom_filter in self._filters.items():
            bloom_filter.add(db, result.facts[name])


def _delete_spans(db: DuckDBPyConnection, seqs: list[int]) -> None:
    if seqs:
        with registered(db, "superseded", pa.table({"seq": seqs})):
            db.execute(
                f"delete from internal.spans where seq between {min(seqs)} and {max(seqs)} "
                "and seq in (from superseded)"
            )


def drop_facts(db: DuckDBPyConnection, run_starts: dict[str, int]) -> None:
    """Delete the facts of some runs. Their start times limit the row groups that are read."""
    if not run_starts:
        return
    where = f"run_start_ns between {min(run_starts.values())} and {max(run_starts.values())}"
    with registered(db, "stale", id_table(run_starts)):
        for table in facts.TABLES:
            db.execute(
                f"delete from internal.{table.name} where {where} and run_id in (from stale)"
            )
