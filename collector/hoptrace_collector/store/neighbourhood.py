"""Loads the whole of every run that some new spans may change."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace_analysis import facts
from hoptrace_analysis.attribution import read_traces
from hoptrace_analysis.grouping import join_keys, needs
from hoptrace_analysis.identity import SAME_RESPONSE_NS
from hoptrace_analysis.model import Trace
from hoptrace_analysis.spans import Span, distinct
from hoptrace_collector.store import rows

_RUN_MATES = """
select trace_id, run_id, run_start_ns, first_seq, last_seq from internal.traces
where run_id in (select run_id from internal.traces where trace_id in (from wanted))
"""
_LINKING = "select trace_id from internal.links where joins = $joins and linked_id in (from wanted)"
# Wider than the analysis's own test, which has the last word.
_SAME_CALL = f"""
with near as (
    from internal.call_keys
    where end_ns >= $since - {SAME_RESPONSE_NS} and start_ns - {SAME_RESPONSE_NS} <= $until
        and (is_lone or $any_lone)
)
select old.trace_id from near old join keys new using (response_id)
where (old.is_lone or new.is_lone)
    and old.start_ns - new.end_ns <= if(old.emitter = new.emitter, 0, {SAME_RESPONSE_NS})
    and new.start_ns - old.end_ns <= if(old.emitter = new.emitter, 0, {SAME_RESPONSE_NS})
union
select old.trace_id from near old join keys new using (input_tokens)
where (old.is_lone or new.is_lone) and old.emitter <> new.emitter
    and old.output_tokens is not distinct from new.output_tokens
    and old.start_ns - new.end_ns <= 1e9 and new.start_ns - old.end_ns <= 1e9
"""


class Neighbourhood:
    def __init__(self, db: DuckDBPyConnection, after_seq: int, through_seq: int) -> None:
        self._db = db
        self.traces: dict[str, Trace] = {}
        self.only_for_reference: set[str] = set()
        # The runs, with their starts, whose facts are out of date.
        self.stale_runs: dict[str, int] = {}
        self.seq_ranges: dict[str, tuple[int, int]] = {}
        self.superseded_seqs: list[int] = []
        self._asked: set[str] = set()
        self._unread: dict[str, list[tuple[int, Span]]] = defaultdict(list)

        self._fetch("seq > $after and seq <= $through", after=after_seq, through=through_seq)
        wanted = set(self._unread)
        while loaded := self._load(wanted):
            hosts = {key for trace in loaded for key in join_keys(trace)}
            joiners = self._linking({trace.trace_id for trace in loaded} | hosts, joins=True)
            wanted = hosts | joiners | self._same_call(loaded)
        # One step only along links that join nothing, or every run might lead to every other.
        self._load(self._linking(set(self.traces), joins=False))
        senders = {trace_id for trace in self.traces.values() for trace_id in needs(trace)}
        self.only_for_reference = {t.trace_id for t in self._load(senders, is_stale=False)}

    def _load(self, trace_ids: set[str], is_stale: bool = True) -> list[Trace]:
        """Read these traces and the rest of their runs. Returns those not read before."""
        wanted = trace_ids - self._asked
        if not wanted:
            return []
        stored = [row for row in self._select(_RUN_MATES, wanted) if row[0] not in self.traces]
        if stored:
            ids, run_ids, starts, firsts, lasts = zip(*stored, strict=True)
            with rows.registered(self._db, "wanted", _ids(ids)):
                where = "seq between $first and $last and trace_id in (from wanted)"
                self._fetch(where, first=min(firsts), last=max(lasts))
            if is_stale:
                self.stale_runs.update(zip(run_ids, starts, strict=True))
            wanted.update(ids)
        self._asked |= wanted
        loaded = read_traces(span for trace_id in wanted for span in self._distinct(trace_id))
        self.traces.update((trace.trace_id, trace) for trace in loaded)
        return loaded

    def _fetch(self, where: str, **parameters: int) -> None:
        select = f"select seq, {', '.join(rows.COLUMNS)} from internal.spans where {where}"
        table = self._db.sql(select, params=parameters).to_arrow_table()
        for seq, span in zip(table["seq"].to_pylist(), rows.to_spans(table), strict=True):
            self._unread[span.trace_id].append((seq, span))

    def _distinct(self, trace_id: str) -> list[Span]:
        records = sorted(self._unread.pop(trace_id, ()), key=lambda record: record[0])
        kept = distinct(span for _, span in records)
        if len(kept) < len(records):
            winners = set(kept)
            self.superseded_seqs += [seq for seq, span in records if span not in winners]
            records = [record for record in records if record[1] in winners]
        if records:
            self.seq_ranges[trace_id] = (records[0][0], records[-1][0])
        return kept

    def _linking(self, trace_ids: set[str], joins: bool) -> set[str]:
        return {trace_id for (trace_id,) in self._select(_LINKING, trace_ids, joins=joins)}

    def _same_call(self, traces: list[Trace]) -> set[str]:
        keys = list(facts.keys.call_keys(traces))
        if not keys:
            return set()
        _, lone, *_, starts, ends = columns = list(zip(*keys, strict=True))
        bounds = {"since": min(starts), "until": max(ends), "any_lone": any(lone)}
        with rows.registered(self._db, "keys", pa.table(columns, schema=facts.keys.CALL_KEYS)):
            return {trace_id for (trace_id,) in self._db.sql(_SAME_CALL, params=bounds).fetchall()}

    def _select(self, select: str, trace_ids: set[str], **parameters: Any) -> list[Any]:
        with rows.registered(self._db, "wanted", _ids(trace_ids)):
            return self._db.sql(select, params=parameters).fetchall()


def _ids(trace_ids: Iterable[str]) -> pa.Table:
    return pa.table({"id": pa.array(list(trace_ids), pa.string())})
