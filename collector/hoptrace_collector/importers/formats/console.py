"""Spans as the Python SDK's ConsoleSpanExporter prints them, which is without their scope."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from hoptrace_analysis.model.span import Kind, Span
from hoptrace_collector.importers import json_values
from hoptrace_collector.otlp.decoded import BadSpanError, Decoded

START_PATTERN = r'"name":\s*"(?:[^"\\\n]|\\.)*",\s*"context"'
SPLIT_KEYS: dict[str, tuple[str, ...]] = {}  # Each document is a single span.
# The start of a span that was truncated before `START_PATTERN` could recognise it.
TRUNCATED_START = re.compile(r'\{\n +"name": |\{"name": [^}\n]*\s*\Z|\{\s*"?n?a?m?e?"?:?\s*\Z')

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEX_ID = re.compile(r"(?:0x)?([0-9a-fA-F]+)")
# The trace state is printed as a repr: ['{key=vendor, value=1}']
_TRACE_STATE_ENTRY = re.compile(r"\{key=(.*?), value=(.*?)\}['\"]")


def is_span(document: Any) -> bool:
    return isinstance(document, dict) and "context" in document and "start_time" in document


def contains_span(document: Any) -> bool:
    """Whether the document is a console span, or an array that contains one."""
    return any(map(is_span, document)) if isinstance(document, list) else is_span(document)


def decode(document: dict[str, Any]) -> Decoded:
    return json_values.decode_records([document], "name", _to_span)


def _to_span(span: Any) -> Span:
    context, status = span["context"], span.get("status") or {}
    resource = span.get("resource") or {}
    state_entries = _TRACE_STATE_ENTRY.findall(str(context.get("trace_state")))
    trace_state = ",".join(f"{key}={value}" for key, value in state_entries)
    return Span(
        _parse_id(context["trace_id"]),
        _parse_id(context["span_id"]),
        _parse_id(span["parent_id"]) if span.get("parent_id") not in (None, "", "None") else None,
        str(span.get("name") or ""),
        _parse_time(span["start_time"]),
        _parse_time(span.get("end_time")),
        json_values.parse_span_kind(span.get("kind"), Kind.UNSPECIFIED),
        json_values.STATUS_CODES.get(status.get("status_code", ""), 0),
        str(status.get("description") or "") or None,
        attributes=_read_attributes(span),
        events=[
            {
                "name": str(event.get("name") or ""),
                "time_ns": _parse_time(event.get("timestamp")),
                "attributes": _read_attributes(event),
            }
            for event in span.get("events") or ()
        ],
        links=[
            {
                "trace_id": _parse_id(link["context"]["trace_id"]),
                "span_id": _parse_id(link["context"]["span_id"]),
                "attributes": _read_attributes(link),
            }
            for link in span.get("links") or ()
        ],
        # Older SDK releases print the resource without the `attributes` wrapper.
        resource=_read_attributes(
            resource if "attributes" in resource else {"attributes": resource}
        ),
        extra={"trace_state": trace_state} if trace_state else {},
    )


def _read_attributes(parent: Any) -> dict[str, Any]:
    return {
        key: json_values.to_attribute_value(value)
        for key, value in (parent.get("attributes") or {}).items()
    }


def _parse_id(text: str) -> str:
    if digits := _HEX_ID.fullmatch(text):
        return digits[1].lower()
    raise BadSpanError(f"the id {text[:40]!r} is not hex")


def _parse_time(text: str | None) -> int:
    if text is None:
        return 0
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        raise BadSpanError(f"{text[:40]!r} is not an ISO 8601 time") from None
    since_epoch = timestamp.replace(tzinfo=timestamp.tzinfo or UTC) - _EPOCH
    return json_values.check_nanoseconds(since_epoch // timedelta(microseconds=1) * 1000)
