"""Spans to and from rows of `internal.spans`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace_analysis.spans import JSON_FIELDS, Span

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
COLUMNS = (*_PLAIN, *JSON_FIELDS)


def to_table(spans: list[Span]) -> pa.Table:
    columns = {
        name: pa.array([getattr(span, name) for span in spans], kind)
        for name, kind in _PLAIN.items()
    }
    for name in JSON_FIELDS:
        texts = [orjson.dumps(value) if (value := getattr(s, name)) else None for s in spans]
        columns[name] = pa.array(texts, pa.large_string())
    return pa.table(columns)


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
        db.unregister(name)
