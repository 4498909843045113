"""Loads the whole of every run that some traces may change."""

from collections.abc import Iterable

import pyarrow as pa

from hoptrace_analysis import facts
from hoptrace_analysis.attribution.grouping import join_keys, linked_trace_ids
from hoptrace_analysis.model import Trace
from hoptrace_collector.store.derive.records import Records
from hoptrace_collector.store.derive.trace_index import Keys


class RelatedTraces:
    def __init__(self, keys: Keys, trace_ids: Iterable[str], fresh: pa.Table | None = None) -> None:
        """`fresh` has those of their rows that have not been attributed yet."""
        self._keys = keys
        self.records = Records()
        self.traces: dict[str, Trace] = {}
        self.only_for_reference: set[str] = set()
        # The runs, with their starts, whose facts are out of date.
        self.stale_runs: dict[str, int] = {}
        self._asked: set[str] = set()

        if fresh is not None:
            self.records.add(fresh)
        wanted = set(trace_ids)
        while loaded := self._load(wanted):
            hosts = {key for trace in loaded for key in join_keys(trace)}
            joiners = self._linking({trace.trace_id for trace in loaded} | hosts, joins=True)
            wanted = hosts | joiners | self._same_call(loaded)
        # One step only along links that join nothing, or every run might lead to every other.
        self._load(self._linking(set(self.traces), joins=False))
        senders = {
            trace_id for trace in self.traces.values() for trace_id in linked_trace_ids(trace)
        }
        self.only_for_reference = {t.trace_id for t in self._load(senders, is_stale=False)}

    def _load(self, trace_ids: set[str], is_stale: bool = True) -> list[Trace]:
        """Read these traces and the rest of their runs. Returns those not read before."""
        wanted = trace_ids - self._asked
        stored = [each for each in self._keys.runs_of(wanted) if each.trace_id not in self.traces]
        for table in self._keys.records(stored):
            self.records.add(table)
        if is_stale:
            self.stale_runs.update((each.run_id, each.run_start_ns) for each in stored)
        wanted.update(each.trace_id for each in stored)
        self._asked |= wanted
        loaded = self.records.read(wanted)
        self.traces.update((trace.trace_id, trace) for trace in loaded)
        return loaded

    def _linking(self, keys: set[str], joins: bool) -> set[str]:
        return {trace_id for trace_id, _, kind in self._keys.links_to(keys) if kind == joins}

    def _same_call(self, traces: list[Trace]) -> set[str]:
        columns = list(zip(*facts.keys.call_keys(traces), strict=True))
        if not columns:
            return set()
        table = pa.table(columns, schema=facts.keys.CALL_KEYS)
        return {stored for stored, _ in self._keys.same_calls(table)}
