"""Finds stored traces by their ids, links and calls, in a time that the store's size leaves alone.

DuckDB's own index would not do: ids are random, so each checkpoint would rewrite most of it.
"""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS
from hoptrace_collector.store.rows import COLUMNS, id_table, registered

_BITS = 28  # Of 32 MiB. At ten million keys, it errs for one new key in a thousand.
_RECENT_SEQS = 250_000
_GAP_SEQS = 100_000
_TRACES = """
select trace_id, run_id, run_start_ns, first_seq, last_seq from internal.traces
where {where} and {column} in (from wanted)
"""
# Wider than the analysis's own test, which has the last word.
_SAME_CALL = f"""
with near as (
    from internal.call_keys
    where end_ns >= $since - {SAME_RESPONSE_NS} and start_ns - {SAME_RESPONSE_NS} <= $until
        and (is_lone or $any_lone)
)
select old.trace_id, new.trace_id from near old join keys new using (response_id)
where (old.is_lone or new.is_lone)
    and old.start_ns - new.end_ns <= if(old.emitter = new.emitter, 0, {SAME_RESPONSE_NS})
    and new.start_ns - old.end_ns <= if(old.emitter = new.emitter, 0, {SAME_RESPONSE_NS})
union
select old.trace_id, new.trace_id from near old join keys new using (input_tokens)
where (old.is_lone or new.is_lone) and old.emitter <> new.emitter
    and old.output_tokens is not distinct from new.output_tokens
    and old.start_ns - new.end_ns <= 1e9 and new.start_ns - old.end_ns <= 1e9
"""


class Stored(NamedTuple):
    trace_id: str
    run_id: str
    run_start_ns: int
    first_seq: int
    last_seq: int


def stretch(traces: list[Stored]) -> str:
    """A condition on `seq` that all their spans meet, by which few row groups need to be read."""
    first, last = min(t.first_seq for t in traces), max(t.last_seq for t in traces)
    return f"seq between {first} and {last}"


class Seen:
    """A Bloom filter of a column's values. Most traces are new, and then need no look-up."""

    def __init__(self, db: DuckDBPyConnection, table: str, column: str) -> None:
        self.table, self.column = table, column
        self._bytes = np.zeros(2 ** (_BITS - 3), np.uint8)
        self._add(db, f"internal.{table}")

    def add(self, db: DuckDBPyConnection, rows: pa.Table) -> None:
        if rows.num_rows:
            with registered(db, "added", rows):
                self._add(db, "added")

    def among(self, db: DuckDBPyConnection, keys: Collection[str]) -> list[str]:
        with registered(db, "wanted", id_table(keys)):
            found = db.sql("select id, hash(id) as hash from wanted").to_arrow_table()
        places, masks = _bits(found["hash"].to_numpy())
        return list(found["id"].filter((self._bytes[places] & masks).all(axis=0)).to_pylist())

    def _add(self, db: DuckDBPyConnection, source: str) -> None:
        hashes: Any = db.sql(f"select hash({self.column}) from {source}").to_arrow_reader(2**17)
        for rows in hashes:
            np.bitwise_or.at(self._bytes, *_bits(rows[0].to_numpy()))


def _bits(hashes: Any) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    bits = np.stack([hashes >> np.uint64(shift) for shift in (0, 18, 36)]) % np.uint64(2**_BITS)
    return bits >> np.uint64(3), (np.uint64(1) << bits % np.uint64(8)).astype(np.uint8)


class Keys:
    """Look-ups among the spans up to `through_seq`, all of which have been attributed."""

    def __init__(self, db: DuckDBPyConnection, seen: dict[str, Seen], through_seq: int) -> None:
        self.db = db
        self._seen = seen
        self._through_seq = through_seq

    def runs_of(self, trace_ids: Collection[str]) -> list[Stored]:
        """Every trace of the runs that these are in."""
        wanted = set(self._perhaps("traces", trace_ids))
        recent = f"last_seq > {self._through_seq - _RECENT_SEQS}"
        found = self._traces(recent, "trace_id", wanted)
        if self._through_seq >= _RECENT_SEQS:
            older = wanted.difference(trace.trace_id for trace in found)
            found += self._traces(f"not {recent}", "trace_id", older)
        if not found:
            return []
        starts = [trace.run_start_ns for trace in found]
        within = f"run_start_ns between {min(starts)} and {max(starts)}"
        return self._traces(within, "run_id", {trace.run_id for trace in found})

    def links_to(self, keys: Collection[str]) -> list[tuple[str, str, bool]]:
        """The trace, the key, and whether that joins their runs."""
        select = "select trace_id, linked_id, joins from internal.links"
        return self._select(
            f"{select} where linked_id in (from wanted)", self._perhaps("links", keys)
        )

    def same_calls(self, call_keys: pa.Table) -> list[tuple[str, str]]:
        """Pairs of a stored trace and one of these that may both report one call."""
        if not call_keys.num_rows:
            return []
        with registered(self.db, "keys", call_keys):
            reach = "select min(start_ns), max(end_ns), bool_or(is_lone) from keys"
            [bounds] = self.db.sql(reach).fetchall()
            named = dict(zip(("since", "until", "any_lone"), bounds, strict=True))
            return self.db.execute(_SAME_CALL, named).fetchall()

    def records(self, traces: Iterable[Stored]) -> list[pa.Table]:
        """Their rows of spans. Traces that lie far apart are read apart."""
        clusters: list[tuple[int, int, list[str]]] = []
        for trace in sorted(traces, key=lambda each: each.first_seq):
            first, last, ids = trace.first_seq, trace.last_seq, [trace.trace_id]
            if clusters and first <= clusters[-1][1] + _GAP_SEQS:
                first, reached, ids = clusters.pop()
                last = max(last, reached)
                ids.append(trace.trace_id)
            clusters.append((first, last, ids))
        tables = []
        for first, last, ids in clusters:
            with registered(self.db, "wanted", id_table(ids)):
                where = f"seq between {first} and {last} and trace_id in (from wanted)"
                tables.append(select_records(self.db, where))
        return tables

    def _perhaps(self, table: str, keys: Collection[str]) -> Collection[str]:
        return self._seen[table].among(self.db, keys) if self._seen and keys else keys

    def _traces(self, where: str, column: str, ids: Collection[str]) -> list[Stored]:
        return list(
            map(Stored._make, self._select(_TRACES.format(where=where, column=column), ids))
        )

    def _select(self, select: str, ids: Collection[str]) -> list[Any]:
        if not ids:
            return []
        with registered(self.db, "wanted", id_table(ids)):
            return self.db.execute(select).fetchall()


def select_records(db: DuckDBPyConnection, where: str) -> pa.Table:
    select = f"select seq, {', '.join(COLUMNS)} from internal.spans where {where}"
    return db.sql(select).to_arrow_table()
