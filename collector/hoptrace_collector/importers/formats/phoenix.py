"""Phoenix's spans: its JSON and JSONL downloads, its API's pages, and its dataframe's records.

None of these has a span's scope, resource or links. Its OTLP download is ordinary OTLP JSON.
"""

import math
from collections.abc import Iterator
from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.model.span import Kind, Span
from hoptrace_collector.importers import json_values
from hoptrace_collector.importers.known_fields import check_all_known
from hoptrace_collector.otlp.decoded import MAX_NESTING, BadSpanError, Decoded

START_PATTERN = (
    r'(?:"data":\s*\[\s*\{\s*)?"id":\s*"U3Bhbj'  # Phoenix's own id is `Span:…` in base64.
    r'|"name":\s*"(?:[^"\\\n]|\\.)*",\s*"span_kind"'  # A dataframe's record.
)
SPLIT_KEYS = {"data": ()}

_FIELDS = frozenset(
    (
        *("id", "name", "context", "span_kind", "parent_id", "start_time", "end_time"),
        *("status_code", "status_message", "attributes", "events"),
    )
)
_EVENT_FIELDS = frozenset(("name", "timestamp", "attributes"))
# Any time from 1973 to 5138 has a different magnitude in each of pandas' units.
_NANOSECONDS_PER_UNIT = ((1e11, 10**9), (1e14, 10**6), (1e17, 10**3), (math.inf, 1))


def is_span(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and "span_kind" in document
        and ("context" in document or "context.trace_id" in document)
    )


def decode(records: list[Any]) -> Decoded:
    return json_values.decode_records(records, "name", _to_span)


def _to_span(record: Any) -> Span:
    span = record if "context" in record else _from_columns(record)
    check_all_known(span, _FIELDS, "Phoenix's spans")
    attributes = dict(_flatten(span.get("attributes") or {}))
    if span["span_kind"] not in (None, "", "UNKNOWN"):
        attributes[semconv.OPENINFERENCE_KIND] = span["span_kind"].upper()
    parent_id = span.get("parent_id")
    return Span(
        json_values.parse_hex_id(span["context"]["trace_id"].replace("-", "")),
        json_values.parse_hex_id(span["context"]["span_id"]),
        json_values.parse_hex_id(parent_id) if parent_id else None,
        str(span.get("name") or ""),
        _parse_time(span["start_time"]),
        _parse_time(span.get("end_time")),
        Kind.UNSPECIFIED,
        json_values.parse_status(span.get("status_code")),
        str(span.get("status_message") or "") or None,
        attributes=attributes,
        events=[_to_event(event) for event in span.get("events") or ()],
    )


def _to_event(event: Any) -> dict[str, Any]:
    check_all_known(event, _EVENT_FIELDS, "Phoenix's events")
    return {
        "name": str(event.get("name") or ""),
        "time_ns": _parse_time(event.get("timestamp")),
        "attributes": dict(_flatten(event.get("attributes") or {})),
    }


def _from_columns(record: dict[str, Any]) -> dict[str, Any]:
    """Nest the columns `context.*` and `attributes.*`, and undo what pandas does to empty cells."""
    span: dict[str, Any] = {"context": {}, "attributes": {}}
    for column, cell in record.items():
        value = cell
        if isinstance(cell, float):  # A column of integers has floats if any cell is empty.
            value = None if math.isnan(cell) else int(cell) if cell.is_integer() else cell
        group, dot, key = column.partition(".")
        if dot and group in ("context", "attributes"):
            span[group][key] = value
        else:
            span[column] = value
    return span


def _flatten(nested: dict[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Restore the dotted names, such as `llm.input_messages.0.message.role`."""
    if depth > MAX_NESTING:
        raise BadSpanError(f"an attribute is nested more than {MAX_NESTING} deep")
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.", depth + 1)
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            items = {str(index): item for index, item in enumerate(value)}
            yield from _flatten(items, f"{prefix}{key}.", depth + 1)
        elif value is not None:
            yield prefix + key, json_values.to_attribute_value(value)


def _parse_time(value: Any) -> int:
    if type(value) not in (int, float):
        return json_values.parse_iso_time(value)
    unit = next((unit for limit, unit in _NANOSECONDS_PER_UNIT if value < limit), 1)
    return json_values.check_nanoseconds(int(value * unit))
