"""Spans as the Python SDK's ConsoleSpanExporter prints them. It leaves out their scope."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from hoptrace_analysis.model.span import Kind, Span
from hoptrace_collector.importers.formats import values
from hoptrace_collector.otlp.decoded import BadSpanError, Decoded

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ID = re.compile(r"(?:0x)?([0-9a-fA-F]+)")
# The trace state is printed as a repr: ['{key=vendor, value=1}']
_STATE_ENTRY = re.compile(r"\{key=(.*?), value=(.*?)\}['\"]")


def is_span(document: Any) -> bool:
    return isinstance(document, dict) and "context" in document and "start_time" in document


def is_in(document: Any) -> bool:
    return any(map(is_span, document)) if isinstance(document, list) else is_span(document)


def decode(document: dict[str, Any]) -> Decoded:
    return values.decode_each([document], "name", _span)


def _span(span: Any) -> Span:
    context, status = span["context"], span.get("status") or {}
    resource = span.get("resource") or {}
    state = ",".join(map("=".join, _STATE_ENTRY.findall(str(context.get("trace_state")))))
    return Span(
        _id(context["trace_id"]),
        _id(context["span_id"]),
        _id(span["parent_id"]) if span.get("parent_id") not in (None, "", "None") else None,
        str(span.get("name") or ""),
        _time(span["start_time"]),
        _time(span.get("end_time")),
        values.kind(span.get("kind"), Kind.UNSPECIFIED),
        values.STATUSES.get(status.get("status_code", ""), 0),
        str(status.get("description") or "") or None,
        attributes=_attributes(span),
        events=[
            {
                "name": str(event.get("name") or ""),
                "time_ns": _time(event.get("timestamp")),
                "attributes": _attributes(event),
            }
            for event in span.get("events") or ()
        ],
        links=[
            {
                "trace_id": _id(link["context"]["trace_id"]),
                "span_id": _id(link["context"]["span_id"]),
                "attributes": _attributes(link),
            }
            for link in span.get("links") or ()
        ],
        # Older releases print the resource's attributes bare.
        resource=_attributes(resource if "attributes" in resource else {"attributes": resource}),
        extra={"trace_state": state} if state else {},
    )


def _attributes(holder: Any) -> dict[str, Any]:
    return {key: values.plain(value) for key, value in (holder.get("attributes") or {}).items()}


def _id(text: str) -> str:
    if digits := _ID.fullmatch(text):
        return digits[1].lower()
    raise BadSpanError(f"the id {text[:40]!r} is not hex")


def _time(text: str | None) -> int:
    if text is None:
        return 0
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadSpanError(f"{text[:40]!r} is not an ISO 8601 time") from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return values.nanoseconds(since // timedelta(microseconds=1) * 1000)
