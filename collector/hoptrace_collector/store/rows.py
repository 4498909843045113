"""Converts spans to and from Arrow tables with the columns of `internal.spans`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hoptrace_analysis.model.span import JSON_FIELDS, Span

if TYPE_CHECKING:  # Worker processes use this module, and have no need of DuckDB's memory.
    from duckdb import DuckDBPyConnection

_SCALAR_COLUMNS = {
    "trace_id": pa.string(),
    "span_id": pa.string(),
    "parent_span_id": pa.string(),
    "name": pa.string(),
    "start_ns": pa.int64(),
    "end_ns": pa.int64(),
    "kind": pa.int8(),
    "status_code": pa.int8(),
    "status_message": pa.string(),
    "scope": pa.string(),
}
# Most spans of a request share one object for these fields, so it is converted only once.
_SHARED_FIELDS = ("resource", "extra")
COLUMNS = (*_SCALAR_COLUMNS, *JSON_FIELDS)


def to_table(spans: list[Span]) -> pa.Table:
    def field_values(name: str) -> Iterator[Any]:
        return map(attrgetter(name), spans)

    columns = {
        name: pa.array(list(field_values(name)), arrow_type)
        for name, arrow_type in _SCALAR_COLUMNS.items()
    }
    for name in JSON_FIELDS:
        if name in _SHARED_FIELDS:
            distinct = {id(value): value for value in field_values(name)}
            serialised = {
                key: orjson.dumps(value) if value else None for key, value in distinct.items()
            }
            texts = [serialised[id(value)] for value in field_values(name)]
        else:
            texts = [orjson.dumps(value) if value else None for value in field_values(name)]
        # orjson writes valid UTF-8, so view the bytes as strings without validating them.
        columns[name] = pa.array(texts, pa.large_binary()).view(pa.large_string())
    return pa.table(columns)


def with_sizes(table: pa.Table) -> pa.Table:
    """Append `bytes` and `is_expired`, the columns that a store has and a lake does not."""
    text_columns = ("parent_span_id", "name", "status_message", "scope", *JSON_FIELDS)
    sizes = reduce(pc.add, (pc.binary_length(table[name]).fill_null(0) for name in text_columns))
    table = table.append_column("bytes", sizes)
    return table.append_column("is_expired", pa.repeat(False, table.num_rows))


def split_by_size(table: pa.Table, max_bytes: int) -> Iterator[pa.Table]:
    """Split a table that has a `bytes` column into slices of about `max_bytes` each."""
    return split_on_change(table, table["bytes"].to_numpy().cumsum() // max_bytes)


def split_on_change(table: pa.Table, labels: NDArray[np.int64]) -> Iterator[pa.Table]:
    """Split a table wherever `labels`, which has one value for each row, changes."""
    starts = [0, *np.flatnonzero(np.diff(labels)) + 1, table.num_rows]
    return (table.slice(start, end - start) for start, end in pairwise(starts))


def id_table(ids: Iterable[str]) -> pa.Table:
    return pa.table({"id": pa.array(list(ids), pa.string())})


def rows_of(rows: pa.Table, trace_ids: Iterable[str]) -> pa.Table:
    """Return the rows that belong to these traces."""
    is_wanted = pc.is_in(rows["trace_id"], id_table(trace_ids)["id"])
    return rows if pc.all(is_wanted).as_py() else rows.filter(is_wanted)


def to_spans(table: pa.Table) -> list[Span]:
    def parse_each(name: str, empty: type) -> list[Any]:
        return [orjson.loads(text) if text else empty() for text in table[name].to_pylist()]

    def parse_shared(name: str) -> list[Any]:
        texts = table[name].to_pylist()
        values = {text: orjson.loads(text or "{}") for text in set(texts)}
        return [values[text] for text in texts]

    scalars = [table[name].to_pylist() for name in _SCALAR_COLUMNS]
    nested = [parse_each("attributes", dict), parse_each("events", list), parse_each("links", list)]
    return list(map(Span, *scalars, *nested, parse_shared("resource"), parse_shared("extra")))


@contextmanager
def registered(db: "DuckDBPyConnection", name: str, table: pa.Table) -> Iterator[None]:
    """Make an Arrow table available to SQL under `name` for the length of the block."""
    import duckdb

    db.register(name, table)
    try:
        yield
    finally:
        with suppress(duckdb.Error):  # It may fail after an error, and must not hide it.
            db.unregister(name)


def insert(db: "DuckDBPyConnection", name: str, table: pa.Table) -> None:
    """Insert by name, because an upgraded store has its newer columns last."""
    if table.num_rows:
        with registered(db, "inserted", table):
            db.execute(f"insert into internal.{name} by name from inserted")
