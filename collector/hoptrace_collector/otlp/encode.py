"""Encodes spans as OTLP JSON, so that they can be sent to a collector."""

from collections.abc import Iterator
from typing import Any

import orjson

from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp.json import EXTRA_FIELD_KEYS

_MAX_REQUEST_BYTES = 8 * 2**20


def encode_requests(spans: list[Span]) -> Iterator[bytes]:
    """Yield request bodies of up to about 8 MiB. A larger span is sent in its own request."""
    batch: list[bytes] = []
    batch_bytes = 0
    for span in spans:
        encoded = orjson.dumps(_encode_resource_spans(span))
        if batch and batch_bytes + len(encoded) > _MAX_REQUEST_BYTES:
            yield _join_request(batch)
            batch, batch_bytes = [], 0
        batch.append(encoded)
        batch_bytes += len(encoded)
    if batch:
        yield _join_request(batch)


def _join_request(batch: list[bytes]) -> bytes:
    return b'{"resourceSpans":[' + b",".join(batch) + b"]}"


def _encode_resource_spans(span: Span) -> dict[str, Any]:
    scope = {
        "name": span.scope,
        "version": span.extra.get("scope_version"),
        "attributes": _encode_attributes(span.extra.get("scope_attributes", {})),
    }
    return {
        "resource": {"attributes": _encode_attributes(span.resource)},
        "scopeSpans": [{"scope": scope, "spans": [_encode_span(span)]}],
    }


def _encode_span(span: Span) -> dict[str, Any]:
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_span_id,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "status": {"code": span.status_code, "message": span.status_message},
        "attributes": _encode_attributes(span.attributes),
        "events": [
            {
                "name": event["name"],
                "timeUnixNano": str(event["time_ns"]),
                "attributes": _encode_attributes(event["attributes"]),
            }
            for event in span.events
        ],
        "links": [
            {
                "traceId": link["trace_id"],
                "spanId": link["span_id"],
                "attributes": _encode_attributes(link["attributes"]),
            }
            for link in span.links
        ],
    } | {key: span.extra[name] for name, key in EXTRA_FIELD_KEYS.items() if name in span.extra}


def _encode_attributes(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _encode_value(value)} for key, value in attributes.items()]


def _encode_value(value: Any) -> dict[str, Any]:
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
            return {"arrayValue": {"values": [_encode_value(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": _encode_attributes(value)}}
    return {}
