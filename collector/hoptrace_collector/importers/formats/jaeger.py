"""Jaeger's JSON, from its query API or its UI.

The conversion reverses OpenTelemetry's mapping of spans to Jaeger's model.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from hoptrace_analysis.model.span import STATUS_ERROR, Kind, Span
from hoptrace_collector.importers import json_values
from hoptrace_collector.importers.known_fields import check_all_known, check_no_span_data
from hoptrace_collector.importers.results import Problem
from hoptrace_collector.otlp.decoded import BadSpanError, Decoded

START_PATTERN = (
    r'"data":\s*\[\s*\{\s*"(?:traceID|processes|spans)"'  # A response from the query API.
    r'|"traceID":\s*"[^"]*",\s*"(?:spans|processes)"'  # A single trace, unwrapped.
    r'|"result":\s*\{\s*"resourceSpans"'  # API v3, which wraps an ordinary OTLP request.
)
SPLIT_KEYS = {"data": (), "result": (), "spans": ("processes",)}

# An id that is not hex is replaced by its hash, and the original is kept in these attributes.
ORIGINAL_TRACE_ID = "jaeger.trace_id"
ORIGINAL_SPAN_ID = "jaeger.span_id"
# Jaeger writes ids in lower case, and older versions omit leading zeros. A short id in upper case,
# such as `A`, is therefore a made-up name and not a number.
_HEX_ID = re.compile(r"[0-9a-f]+|(?:[0-9a-fA-F]{16})+")
_NUMBER_TYPES = {"int64": int, "float64": float}
_OWNER = "Jaeger's JSON"
_FIELDS = frozenset(
    (
        *("traceID", "spanID", "parentSpanID", "operationName", "references", "startTime"),
        *("duration", "tags", "logs", "process", "processID", "flags", "warnings"),
        # Jaeger's UI and storage derive these from the others.
        *("relativeStartTime", "childSpanIds", "subsidiarilyReferencedBy", "startTimeMillis"),
    )
)
_LOG_FIELDS = frozenset(("timestamp", "fields"))
_TAG_FIELDS = frozenset(("key", "type", "value"))


def decode(trace: dict[str, Any]) -> Decoded:
    resources: dict[Any, dict[str, Any]] = {}

    def to_span(span: Any) -> Span:
        if span.get("process"):
            return _to_span(span, trace, _to_resource(span["process"]))
        key = span.get("processID")
        if key not in resources:
            resources[key] = _to_resource((trace.get("processes") or {}).get(key) or {})
        return _to_span(span, trace, resources[key])

    return json_values.decode_records(trace["spans"], "operationName", to_span)


def read_api_errors(response: dict[str, Any]) -> Iterator[Problem]:
    match response.get("errors"):
        case [{"msg": str(message)}, *_]:
            yield Problem(f"Jaeger answered {message[:200]!r}; fetch the trace again")


def _to_span(span: Any, trace: dict[str, Any], resource: dict[str, Any]) -> Span:
    check_no_span_data(span, _FIELDS, _OWNER)
    tags = _read_tags(span.get("tags"))
    original_trace_id = span.get("traceID") or trace.get("traceID")
    original_span_id = span.get("spanID")
    trace_id = _to_hex_id(original_trace_id, 32)
    for key, original_id, digits in (
        (ORIGINAL_TRACE_ID, original_trace_id, 32),
        (ORIGINAL_SPAN_ID, original_span_id, 16),
    ):
        if original_id and not _is_hex(original_id, digits):
            tags[key] = original_id
    parent, links = _read_references(span, trace_id)
    start = _to_nanoseconds(span["startTime"])
    kind = json_values.parse_span_kind(tags.pop("span.kind", None), Kind.INTERNAL)
    status, message = _pop_status(tags)
    scope = _pop_first(tags, "otel.scope.name", "otel.library.name")
    extra = {
        "scope_version": _pop_first(tags, "otel.scope.version", "otel.library.version"),
        "trace_state": _pop_first(tags, "w3c.tracestate"),
    }
    return Span(
        trace_id,
        _to_hex_id(original_span_id, 16),
        parent,
        str(span.get("operationName") or ""),
        start,
        # An end of 0 would mean that the span has started and not ended.
        max(start + _to_nanoseconds(span.get("duration") or 0), 1),
        kind,
        status,
        message or None,
        scope,
        tags,
        [_to_event(log) for log in span.get("logs") or ()],
        links,
        resource,
        {name: value for name, value in extra.items() if value} | _pop_dropped_counts(tags),
    )


def _read_references(span: Any, trace_id: str) -> tuple[str | None, list[dict[str, Any]]]:
    """Return the parent's id and the links.

    The parent is the first CHILD_OF in the same trace. Every other reference is a link.
    """
    parent = _to_hex_id(span.get("parentSpanID"), 16).replace("0" * 16, "")
    links: list[dict[str, Any]] = []
    for reference in span.get("references") or ():
        trace = _to_hex_id(reference.get("traceID"), 32) or trace_id
        target = _to_hex_id(reference.get("spanID"), 16)
        if (kind := reference.get("refType", "CHILD_OF")) not in ("CHILD_OF", "FOLLOWS_FROM"):
            raise BadSpanError(f"the reference {str(kind)[:40]!r} is not CHILD_OF or FOLLOWS_FROM")
        is_child = kind == "CHILD_OF" and trace == trace_id
        if is_child and parent in ("", target):
            parent = target
        elif target:
            links.append({"trace_id": trace, "span_id": target, "attributes": {}})
    # As in Jaeger, a span with no parent becomes a child of the span that it follows from.
    followed_ids = (link["span_id"] for link in links if link["trace_id"] == trace_id)
    return parent or next(followed_ids, None), links


def _pop_status(tags: dict[str, Any]) -> tuple[int, str]:
    status = json_values.STATUS_CODES.get(_pop_first(tags, "otel.status_code").upper(), 0)
    message = _pop_first(tags, "otel.status_description")
    error = str(tags.get("error") or "").lower()
    if error == "true":
        del tags["error"]  # Any other value carries more than the status does, so it is kept.
    return status or (0 if error in ("", "false", "0") else STATUS_ERROR), message


def _pop_dropped_counts(tags: dict[str, Any]) -> dict[str, int]:
    names = (f"dropped_{part}_count" for part in ("attributes", "events", "links"))
    counts = {name: _pop_first(tags, f"otel.{name}") for name in names}
    return {name: int(count[:18]) for name, count in counts.items() if count.isdecimal()}


def _pop_first(tags: dict[str, Any], *keys: str) -> str:
    """Remove all of these tags, and return the first value that is not empty."""
    values = [tags.pop(key, None) for key in keys]
    return next((str(value) for value in values if value), "")


def _to_event(log: Any) -> dict[str, Any]:
    check_no_span_data(log, _LOG_FIELDS, _OWNER)
    fields = _read_tags(log.get("fields"))
    name = _pop_first(fields, "event") or "log"
    return {
        "name": name,
        "time_ns": _to_nanoseconds(log.get("timestamp") or 0),
        "attributes": fields,
    }


def _to_resource(process: Any) -> dict[str, Any]:
    name = process.get("serviceName")
    return ({"service.name": str(name)} if name else {}) | _read_tags(process.get("tags"))


def _read_tags(tags: Any) -> dict[str, Any]:
    return {str(tag["key"]): _read_tag_value(tag) for tag in tags or ()}


def _read_tag_value(tag: Any) -> Any:
    if "value" not in tag:
        check_all_known(tag, _TAG_FIELDS, _OWNER)
    value, kind = tag.get("value"), str(tag.get("type")).lower()
    # Jaeger quotes the numbers that JavaScript would round, and some writers quote every value.
    if isinstance(value, str) and kind == "bool":
        return value.lower() == "true"
    if kind in _NUMBER_TYPES and (isinstance(value, str) or kind == "float64"):
        with suppress(ValueError, TypeError, OverflowError):
            value = _NUMBER_TYPES[kind](value)
    return json_values.to_attribute_value(value)


def _to_nanoseconds(microseconds: Any) -> int:
    try:
        exact = microseconds if type(microseconds) is int else Decimal(str(float(microseconds)))
        return json_values.check_nanoseconds(int(exact * 1000))
    except (ValueError, OverflowError):
        raise BadSpanError(f"{str(microseconds)[:40]!r} is not a time in microseconds") from None


def _is_hex(text: str, digits: int) -> bool:
    return len(text) <= digits and _HEX_ID.fullmatch(text) is not None


def _to_hex_id(original_id: str | None, digits: int) -> str:
    """Pad a hex id to this many digits. Any other id is hashed."""
    if not original_id:
        return ""
    if _is_hex(original_id, digits):
        return original_id.lower().rjust(digits, "0")
    return hashlib.sha256(original_id.encode()).hexdigest()[:digits]
