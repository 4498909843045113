"""Decodes OTLP's binary encoding."""

import base64
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp import wire
from hoptrace_collector.otlp.decoded import RARE_FIELDS, BadSpanError, Decoded, NotOtlpError, finite

# The numbers of the fields that lead down to a span: resource_spans, scope_spans, spans.
WAY_DOWN = (1, 2, 2)
_NAME_FIELD = 5
_UNREADABLE = "it is corrupt, has text that is not UTF-8, or is nested over 30 deep"


def decode(body: bytes, most_records: float = math.inf) -> Decoded:
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise NotOtlpError(f"not an OTLP protobuf request ({error})") from None
    decoded = Decoded(most_records=most_records)
    for by_resource in request.resource_spans:
        resource = attributes_of(by_resource.resource.attributes)
        for by_scope in by_resource.scope_spans:
            scope = by_scope.scope
            name = scope.name
            shared: dict[str, Any] = {"scope_version": scope.version} if scope.version else {}
            if scope.attributes:
                shared["scope_attributes"] = attributes_of(scope.attributes)
            decoded.expect(len(by_scope.spans))
            for span in by_scope.spans:
                try:
                    decoded.keep(_span(span, name, resource, shared, decoded))
                except BadSpanError as error:
                    decoded.reject(span.name, error)
    return decoded


def salvage(body: bytes, most_records: float = math.inf) -> Decoded:
    """As `decode`, but a span that the parser cannot read does not cost the others."""
    try:
        return decode(body, most_records)
    except NotOtlpError as error:
        with suppress(DecodeError, NotOtlpError):
            return _decode_readable(body, most_records)
        raise error from None


def _decode_readable(body: bytes, most_records: float) -> Decoded:
    unreadable = Decoded(most_records=most_records)

    def without_unreadable(message: bytes, depth: int) -> bytes:
        if depth == len(WAY_DOWN):
            unreadable.expect(1)
            trace_pb2.Span.FromString(message)
            return message
        kept = bytearray()
        for number, start, end in wire.fields(message):
            part = message[start:end]
            try:
                part = without_unreadable(part, depth + 1) if number == WAY_DOWN[depth] else part
            except DecodeError:
                if depth + 1 < len(WAY_DOWN):
                    raise
                unreadable.reject(_name_in(part), _UNREADABLE)
                continue
            if 0 < number <= WAY_DOWN[depth]:  # The context, and the way down.
                kept += wire.delimited(number << 3 | 2, part)
        return bytes(kept)

    decoded = decode(without_unreadable(body, 0), most_records)
    decoded.rejected += unreadable.rejected
    decoded.first_rejection = unreadable.first_rejection or decoded.first_rejection
    return decoded


def _name_in(span: bytes) -> str:
    with suppress(DecodeError):
        return next(wire.parts(span, _NAME_FIELD), b"").decode(errors="replace")
    return ""


def _span(
    span: trace_pb2.Span, scope: str, resource: dict[str, Any], extra: dict[str, Any], into: Decoded
) -> Span:
    rare = (
        span.trace_state,
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count,
    )
    if any(rare):
        extra = extra | {
            name: value for name, value in zip(RARE_FIELDS, rare, strict=True) if value
        }
    status, events, links = span.status, span.events, span.links
    if parts := len(events) + len(links):
        into.expect(parts)
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex() or None,
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.kind,
        status.code,
        status.message or None,
        scope,
        attributes_of(span.attributes),
        [
            {"name": e.name, "time_ns": e.time_unix_nano, "attributes": attributes_of(e.attributes)}
            for e in events
        ]
        if parts
        else [],
        [
            {
                "trace_id": link.trace_id.hex(),
                "span_id": link.span_id.hex(),
                "attributes": attributes_of(link.attributes),
            }
            for link in links
        ]
        if parts
        else [],
        resource,
        extra,
    )


def attributes_of(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    # Nearly every value is a string or a count. Asking for those first halves the time.
    return {p.key: (v := p.value).string_value or v.int_value or value_of(v) for p in pairs}


def value_of(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "int_value":
            return value.int_value
        case "bool_value":
            return value.bool_value
        case "double_value":
            return finite(value.double_value)
        case "array_value":
            return [value_of(item) for item in value.array_value.values]
        case "kvlist_value":
            return attributes_of(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None
