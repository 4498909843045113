"""Loads every run that a change to some traces may affect."""

from collections.abc import Iterable

import pyarrow as pa

from hoptrace_analysis import facts
from hoptrace_analysis.attribution.grouping import join_keys, linked_trace_ids
from hoptrace_analysis.model import Trace
from hoptrace_collector.store.derive.records import SpanRecords
from hoptrace_collector.store.derive.trace_index import TraceIndex


class RelatedTraces:
    """Some traces, with all the others that must be attributed together with them."""

    def __init__(
        self, index: TraceIndex, trace_ids: Iterable[str], new_rows: pa.Table | None = None
    ) -> None:
        """Load the traces. `new_rows` holds any of their rows that are not yet attributed."""
        self._index = index
        self.records = SpanRecords()
        self.traces: dict[str, Trace] = {}
        # Traces that are loaded only to resolve links. Their facts are not replaced.
        self.reference_only: set[str] = set()
        # The start time of each run whose facts are out of date, by run id.
        self.stale_run_starts: dict[str, int] = {}
        self._requested: set[str] = set()

        if new_rows is not None:
            self.records.add(new_rows)
        wanted = set(trace_ids)
        while loaded := self._load(wanted):
            join_targets = {key for trace in loaded for key in join_keys(trace)}
            joining_ids = self._traces_linking_to(
                {trace.trace_id for trace in loaded} | join_targets, joins=True
            )
            wanted = join_targets | joining_ids | self._traces_sharing_calls(loaded)
        # Follow links that do not join runs for one step only, or any run might lead to all.
        self._load(self._traces_linking_to(set(self.traces), joins=False))
        sender_ids = {
            trace_id for trace in self.traces.values() for trace_id in linked_trace_ids(trace)
        }
        self.reference_only = {t.trace_id for t in self._load(sender_ids, is_stale=False)}

    def _load(self, trace_ids: set[str], is_stale: bool = True) -> list[Trace]:
        """Load these traces and the rest of their runs. Return those that were not yet loaded."""
        wanted = trace_ids - self._requested
        stored = [
            trace
            for trace in self._index.traces_in_runs_of(wanted)
            if trace.trace_id not in self.traces
        ]
        for table in self._index.load_rows(stored):
            self.records.add(table)
        if is_stale:
            self.stale_run_starts.update((trace.run_id, trace.run_start_ns) for trace in stored)
        wanted.update(trace.trace_id for trace in stored)
        self._requested |= wanted
        loaded = self.records.read(wanted)
        self.traces.update((trace.trace_id, trace) for trace in loaded)
        return loaded

    def _traces_linking_to(self, keys: set[str], joins: bool) -> set[str]:
        """Return the traces that link to these keys, by links that do or do not join runs."""
        links = self._index.links_to(keys)
        return {trace_id for trace_id, _, link_joins in links if link_joins == joins}

    def _traces_sharing_calls(self, traces: list[Trace]) -> set[str]:
        """Return the stored traces that may report the same model call as one of these."""
        columns = list(zip(*facts.keys.call_keys(traces), strict=True))
        if not columns:
            return set()
        table = pa.table(columns, schema=facts.keys.CALL_KEYS)
        return {stored_id for stored_id, _ in self._index.find_duplicate_calls(table)}
