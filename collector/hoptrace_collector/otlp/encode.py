"""Spans back to OTLP/JSON, to hand them to a collector."""

from collections.abc import Iterator
from typing import Any

import orjson

from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp.json import RARE_KEYS

_MAX_REQUEST_BYTES = 8 * 2**20


def requests(spans: list[Span]) -> Iterator[bytes]:
    parts: list[bytes] = []
    size = 0
    for span in spans:
        part = orjson.dumps(_with_resource(span))
        if parts and size + len(part) > _MAX_REQUEST_BYTES:
            yield _request(parts)
            parts, size = [], 0
        parts.append(part)
        size += len(part)
    if parts:
        yield _request(parts)


def _request(parts: list[bytes]) -> bytes:
    return b'{"resourceSpans":[' + b",".join(parts) + b"]}"


def _with_resource(span: Span) -> dict[str, Any]:
    scope = {
        "name": span.scope,
        "version": span.extra.get("scope_version"),
        "attributes": _pairs(span.extra.get("scope_attributes", {})),
    }
    return {
        "resource": {"attributes": _pairs(span.resource)},
        "scopeSpans": [{"scope": scope, "spans": [_span(span)]}],
    }


def _span(span: Span) -> dict[str, Any]:
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_span_id,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "status": {"code": span.status_code, "message": span.status_message},
        "attributes": _pairs(span.attributes),
        "events": [
            {
                "name": e["name"],
                "timeUnixNano": str(e["time_ns"]),
                "attributes": _pairs(e["attributes"]),
            }
            for e in span.events
        ],
        "links": [
            {
                "traceId": k["trace_id"],
                "spanId": k["span_id"],
                "attributes": _pairs(k["attributes"]),
            }
            for k in span.links
        ],
    } | {key: span.extra[name] for name, key in RARE_KEYS.items() if name in span.extra}


def _pairs(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value: Any) -> dict[str, Any]:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case str():
            return {"stringValue": value}
        case list():
            return {"arrayValue": {"values": [_value(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": _pairs(value)}}
    return {}
