"""Spans as the Python SDK's ConsoleSpanExporter prints them, which is without their scope."""

import re
from typing import Any

from hoptrace_analysis.model.span import Kind, Span
from hoptrace_collector.importers import json_values
from hoptrace_collector.importers.json_values import parse_hex_id, parse_iso_time
from hoptrace_collector.importers.known_fields import check_all_known
from hoptrace_collector.otlp.decoded import BadSpanError, Decoded

START_PATTERN = r'"name":\s*"(?:[^"\\\n]|\\.)*",\s*"context"'
SPLIT_KEYS: dict[str, tuple[str, ...]] = {}  # Each document is a single span.
# The start of a span that was truncated before `START_PATTERN` could recognise it.
TRUNCATED_START = re.compile(r'\{\n +"name": |\{"name": [^}\n]*\s*\Z|\{\s*"?n?a?m?e?"?:?\s*\Z')

_OWNER = "the console exporter's output"
_FIELDS = frozenset(
    (
        *("name", "context", "kind", "parent_id", "start_time", "end_time", "status"),
        *("attributes", "events", "links", "resource", "instrumentation_scope"),
    )
)
_STATUS_FIELDS = frozenset(("status_code", "description"))
_EVENT_FIELDS = frozenset(("name", "timestamp", "attributes"))
# The trace state is printed as a repr: ['{key=vendor, value=1}']
_TRACE_STATE_ENTRY = re.compile(r"\{key=(.*?), value=(.*?)\}['\"]")


def is_span(document: Any) -> bool:
    is_similar = isinstance(document, dict) and "context" in document and "start_time" in document
    return is_similar and "span_kind" not in document  # That is one of Phoenix's.


def contains_span(document: Any) -> bool:
    """Whether the document is a console span, or an array that contains one."""
    return any(map(is_span, document)) if isinstance(document, list) else is_span(document)


def decode(document: dict[str, Any]) -> Decoded:
    return json_values.decode_records([document], "name", _to_span)


def _check_form(span: Any) -> None:
    check_all_known(span, _FIELDS, _OWNER)
    check_all_known(span.get("status") or {}, _STATUS_FIELDS, _OWNER)
    for event in span.get("events") or ():
        check_all_known(event, _EVENT_FIELDS, _OWNER)
    if (kind := span.get("kind")) and not json_values.parse_span_kind(kind, Kind.UNSPECIFIED):
        raise BadSpanError(f"the kind {str(kind)[:40]!r} is not one of OpenTelemetry's")


def _to_span(span: Any) -> Span:
    _check_form(span)
    context, status = span["context"], span.get("status") or {}
    resource = span.get("resource") or {}
    state_entries = _TRACE_STATE_ENTRY.findall(str(context.get("trace_state")))
    trace_state = ",".join(f"{key}={value}" for key, value in state_entries)
    return Span(
        parse_hex_id(context["trace_id"]),
        parse_hex_id(context["span_id"]),
        parse_hex_id(span["parent_id"])
        if span.get("parent_id") not in (None, "", "None")
        else None,
        str(span.get("name") or ""),
        parse_iso_time(span["start_time"]),
        parse_iso_time(span.get("end_time")),
        json_values.parse_span_kind(span.get("kind"), Kind.UNSPECIFIED),
        json_values.parse_status(status.get("status_code")),
        str(status.get("description") or "") or None,
        str((span.get("instrumentation_scope") or {}).get("name") or ""),
        attributes=_read_attributes(span),
        events=[
            {
                "name": str(event.get("name") or ""),
                "time_ns": parse_iso_time(event.get("timestamp")),
                "attributes": _read_attributes(event),
            }
            for event in span.get("events") or ()
        ],
        links=[
            {
                "trace_id": parse_hex_id(link["context"]["trace_id"]),
                "span_id": parse_hex_id(link["context"]["span_id"]),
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
