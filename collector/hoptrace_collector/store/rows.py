"""Spans to and from rows of `internal.spans`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import pairwise
from operator import attrgetter
from typing import Any

import duckdb
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from hoptrace_analysis.model.span import JSON_FIELDS, Span

_PLAIN = {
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
# Most spans of a request hold the very same object for these.
_SHARED = ("resource", "extra")
COLUMNS = (*_PLAIN, *JSON_FIELDS)


def to_table(spans: list[Span]) -> pa.Table:
    def each(name: str) -> Iterator[Any]:
        return map(attrgetter(name), spans)

    columns = {name: pa.array(list(each(name)), kind) for name, kind in _PLAIN.items()}
    for name in JSON_FIELDS:
        if name in _SHARED:
            distinct = {id(value): value for value in each(name)}
            known = {key: orjson.dumps(value) if value else None for key, value in distinct.items()}
            texts = [known[id(value)] for value in each(name)]
        else:
            texts = [orjson.dumps(value) if value else None for value in each(name)]
        # orjson writes UTF-8, so there is no need to check it.
        columns[name] = pa.array(texts, pa.large_binary()).view(pa.large_string())
    return pa.table(columns)


def with_sizes(table: pa.Table) -> pa.Table:
    """With the columns that only a store has."""
    texts = ("parent_span_id", "name", "status_message", "scope", *JSON_FIELDS)
    sizes = reduce(pc.add, (pc.binary_length(table[name]).fill_null(0) for name in texts))
    table = table.append_column("bytes", sizes)
    return table.append_column("is_expired", pa.repeat(False, table.num_rows))


def slices(table: pa.Table, most_bytes: int) -> Iterator[pa.Table]:
    """Of a table with sizes: stretches of about that many bytes."""
    return stretches(table, table["bytes"].to_numpy().cumsum() // most_bytes)


def stretches(table: pa.Table, numbers: NDArray[np.int64]) -> Iterator[pa.Table]:
    """`numbers` has one for each row, and a new stretch begins wherever it changes."""
    starts = [0, *np.flatnonzero(np.diff(numbers)) + 1, table.num_rows]
    return (table.slice(start, end - start) for start, end in pairwise(starts))


def id_table(ids: Iterable[str]) -> pa.Table:
    return pa.table({"id": pa.array(list(ids), pa.string())})


def to_spans(table: pa.Table) -> list[Span]:
    def parsed(name: str, empty: type) -> list[Any]:
        return [orjson.loads(text) if text else empty() for text in table[name].to_pylist()]

    def shared(name: str) -> list[Any]:
        texts = table[name].to_pylist()
        values = {text: orjson.loads(text or "{}") for text in set(texts)}
        return [values[text] for text in texts]

    plain = [table[name].to_pylist() for name in _PLAIN]
    nested = [parsed("attributes", dict), parsed("events", list), parsed("links", list)]
    return list(map(Span, *plain, *nested, shared("resource"), shared("extra")))


@contextmanager
def registered(db: DuckDBPyConnection, name: str, table: pa.Table) -> Iterator[None]:
    db.register(name, table)
    try:
        yield
    finally:
        with suppress(duckdb.Error):  # After an error, which this one would hide.
            db.unregister(name)
