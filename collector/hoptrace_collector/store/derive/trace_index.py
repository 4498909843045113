"""Finds stored traces by id, link or model call, in a time that does not grow with the store.

DuckDB's own indexes do not suit this: ids are random, so each checkpoint would rewrite most of an
index.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS
from hoptrace_collector.store.rows import COLUMNS, id_table, registered

# 2**28 bits are 32 MiB. With ten million keys, one new key in a thousand is a false positive.
_FILTER_BITS_LOG2 = 28
_RECENT_SEQS = 250_000
_CLUSTER_GAP_SEQS = 100_000
_TRACES = """
select trace_id, run_id, run_start_ns, first_seq, last_seq from internal.traces
where {where} and {column} in (from wanted)
"""
# This matches more than the analysis does, and the analysis makes the final decision.
_DUPLICATE_CALLS = f"""
with near as (
    from internal.call_keys
    where end_ns >= $since - {SAME_RESPONSE_NS} and start_ns - {SAME_RESPONSE_NS} <= $until
        and (is_lone or $any_lone)
)
select old.trace_id, new.trace_id from near old join keys new using (response_id)
where (old.is_lone or new.is_lone) and old.trace_id <> new.trace_id
    and old.start_ns - new.end_ns <= if(old.emitter = new.emitter, 0, {SAME_RESPONSE_NS})
    and new.start_ns - old.end_ns <= if(old.emitter = new.emitter, 0, {SAME_RESPONSE_NS})
union
select old.trace_id, new.trace_id from near old join keys new using (input_tokens)
where (old.is_lone or new.is_lone) and old.trace_id <> new.trace_id and old.emitter <> new.emitter
    and old.output_tokens is not distinct from new.output_tokens
    and old.start_ns - new.end_ns <= 1e9 and new.start_ns - old.end_ns <= 1e9
"""


class StoredTrace(NamedTuple):
    trace_id: str
    run_id: str
    run_start_ns: int
    first_seq: int
    last_seq: int


def seq_condition(traces: list[StoredTrace]) -> str:
    """Return a SQL condition on `seq` that covers these traces, so few row groups are read."""
    first, last = min(t.first_seq for t in traces), max(t.last_seq for t in traces)
    return f"seq between {first} and {last}"


def run_condition(traces: Collection[StoredTrace]) -> str:
    """Return a SQL condition on facts that covers these traces' runs, and few row groups."""
    starts = [trace.run_start_ns for trace in traces]
    return f"run_start_ns between {min(starts)} and {max(starts)}"


class BloomFilter:
    """A Bloom filter of one column's values. Most traces are new, and so need no look-up."""

    def __init__(self, db: DuckDBPyConnection, table: str, column: str) -> None:
        self.table, self.column = table, column
        self._bytes = np.zeros(2 ** (_FILTER_BITS_LOG2 - 3), np.uint8)
        self._add(db, f"internal.{table}")

    def add(self, db: DuckDBPyConnection, rows: pa.Table) -> None:
        if rows.num_rows:
            with registered(db, "added", rows):
                self._add(db, "added")

    def possible_members(self, db: DuckDBPyConnection, keys: Collection[str]) -> list[str]:
        """Return the keys that may be in the column. The others are certainly not."""
        with registered(db, "wanted", id_table(keys)):
            found = db.sql("select id, hash(id) as hash from wanted").to_arrow_table()
        offsets, masks = _bit_positions(found["hash"].to_numpy())
        return list(found["id"].filter((self._bytes[offsets] & masks).all(axis=0)).to_pylist())

    def _add(self, db: DuckDBPyConnection, source: str) -> None:
        hashes: Any = db.sql(f"select hash({self.column}) from {source}").to_arrow_reader(2**17)
        for rows in hashes:
            np.bitwise_or.at(self._bytes, *_bit_positions(rows[0].to_numpy()))


def _bit_positions(hashes: Any) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    """Return the byte offsets and masks of the three bits for each hash."""
    bits = np.stack([hashes >> np.uint64(shift) for shift in (0, 18, 36)]) % np.uint64(
        2**_FILTER_BITS_LOG2
    )
    return bits >> np.uint64(3), (np.uint64(1) << bits % np.uint64(8)).astype(np.uint8)


class TraceIndex:
    """Look-ups among the spans up to `through_seq`, all of which have been attributed."""

    def __init__(
        self, db: DuckDBPyConnection, filters: dict[str, BloomFilter], through_seq: int
    ) -> None:
        self.db = db
        self._filters = filters
        self._through_seq = through_seq

    def traces_in_runs_of(self, trace_ids: Collection[str]) -> list[StoredTrace]:
        """Return every trace of the runs that these traces belong to."""
        wanted = set(self._candidates("traces", trace_ids))
        is_recent = f"last_seq > {self._through_seq - _RECENT_SEQS}"
        found = self._select_traces(is_recent, "trace_id", wanted)
        if self._through_seq >= _RECENT_SEQS:
            older = wanted.difference(trace.trace_id for trace in found)
            found += self._select_traces(f"not {is_recent}", "trace_id", older)
        if not found:
            return []
        return self._select_traces(
            run_condition(found), "run_id", {trace.run_id for trace in found}
        )

    def links_to(self, keys: Collection[str]) -> list[tuple[str, str, bool]]:
        """Return the links to these keys, as (linking trace, key, whether it joins their runs)."""
        select = "select trace_id, linked_id, joins from internal.links"
        return self._select(
            f"{select} where linked_id in (from wanted)", self._candidates("links", keys)
        )

    def find_duplicate_calls(self, call_keys: pa.Table) -> list[tuple[str, str]]:
        """Return the pairs (stored trace, trace in `call_keys`) that may report the same call."""
        if not call_keys.num_rows:
            return []
        with registered(self.db, "keys", call_keys):
            bounds_sql = "select min(start_ns), max(end_ns), bool_or(is_lone) from keys"
            [bounds] = self.db.sql(bounds_sql).fetchall()
            parameters = dict(zip(("since", "until", "any_lone"), bounds, strict=True))
            return self.db.execute(_DUPLICATE_CALLS, parameters).fetchall()

    def load_rows(self, traces: Iterable[StoredTrace]) -> list[pa.Table]:
        """Read these traces' span rows."""
        return [select_span_rows(self.db, where) for where in self._conditions(traces)]

    def sizes(self, traces: Iterable[StoredTrace]) -> dict[str, tuple[int, int]]:
        """Return each trace's number of spans and their bytes, by trace id."""
        select = "select trace_id, (count(*), sum(bytes)) from internal.spans where {} group by 1"
        return {
            trace_id: size
            for where in self._conditions(traces)
            for trace_id, size in self.db.sql(select.format(where)).fetchall()
        }

    def _conditions(self, traces: Iterable[StoredTrace]) -> Iterator[str]:
        """Yield conditions that select these traces' spans, one for each cluster of near seqs."""
        clusters: list[tuple[int, int, list[str]]] = []
        for trace in sorted(traces, key=lambda stored: stored.first_seq):
            first, last, ids = trace.first_seq, trace.last_seq, [trace.trace_id]
            if clusters and first <= clusters[-1][1] + _CLUSTER_GAP_SEQS:
                first, cluster_last, ids = clusters.pop()
                last = max(last, cluster_last)
                ids.append(trace.trace_id)
            clusters.append((first, last, ids))
        for first, last, ids in clusters:
            with registered(self.db, "wanted", id_table(ids)):
                yield f"seq between {first} and {last} and trace_id in (from wanted)"

    def _candidates(self, table: str, keys: Collection[str]) -> Collection[str]:
        return (
            self._filters[table].possible_members(self.db, keys) if self._filters and keys else keys
        )

    def _select_traces(self, where: str, column: str, ids: Collection[str]) -> list[StoredTrace]:
        return list(
            map(StoredTrace._make, self._select(_TRACES.format(where=where, column=column), ids))
        )

    def _select(self, select: str, ids: Collection[str]) -> list[Any]:
        if not ids:
            return []
        with registered(self.db, "wanted", id_table(ids)):
            return self.db.execute(select).fetchall()


def select_span_rows(db: DuckDBPyConnection, where: str) -> pa.Table:
    select = f"select seq, {', '.join(COLUMNS)} from internal.spans where {where}"
    return db.sql(select).to_arrow_table()
