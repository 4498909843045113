"""Decodes OTLP's protobuf encoding."""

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
from hoptrace_collector.otlp.decoded import (
    EXTRA_FIELDS,
    BadSpanError,
    Decoded,
    NotOtlpError,
    to_json_float,
)

# The field numbers on the path from a request to a span: resource_spans, scope_spans, spans.
SPAN_FIELD_PATH = (1, 2, 2)
_SPAN_NAME_FIELD = 5
_UNPARSABLE = "it is corrupt, has text that is not UTF-8, or is nested over 30 deep"


def decode(body: bytes, max_records: float = math.inf) -> Decoded:
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise NotOtlpError(f"not an OTLP protobuf request ({error})") from None
    decoded = Decoded(max_records=max_records)
    for resource_spans in request.resource_spans:
        resource = decode_attributes(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            scope = scope_spans.scope
            name = scope.name
            scope_extra: dict[str, Any] = {"scope_version": scope.version} if scope.version else {}
            if scope.attributes:
                scope_extra["scope_attributes"] = decode_attributes(scope.attributes)
            decoded.count_records(len(scope_spans.spans))
            for span in scope_spans.spans:
                try:
                    decoded.add(_decode_span(span, name, resource, scope_extra, decoded))
                except BadSpanError as error:
                    decoded.reject(span.name, error)
    return decoded


def decode_damaged(body: bytes, max_records: float = math.inf) -> Decoded:
    """Like `decode`, but if a span cannot be parsed, only that span is rejected."""
    try:
        return decode(body, max_records)
    except NotOtlpError as error:
        with suppress(DecodeError, NotOtlpError):
            return _decode_parsable_spans(body, max_records)
        raise error from None


def _decode_parsable_spans(body: bytes, max_records: float) -> Decoded:
    unparsable = Decoded(max_records=max_records)

    def remove_unparsable_spans(message: bytes, depth: int) -> bytes:
        if depth == len(SPAN_FIELD_PATH):
            unparsable.count_records(1)
            trace_pb2.Span.FromString(message)
            return message
        cleaned = bytearray()
        for number, start, end in wire.iter_fields(message):
            field = message[start:end]
            try:
                if number == SPAN_FIELD_PATH[depth]:
                    field = remove_unparsable_spans(field, depth + 1)
            except DecodeError:
                if depth + 1 < len(SPAN_FIELD_PATH):
                    raise
                unparsable.reject(_read_span_name(field), _UNPARSABLE)
                continue
            # Keep the field that leads to the spans, and the resource or scope before it.
            if 0 < number <= SPAN_FIELD_PATH[depth]:
                cleaned += wire.delimited(wire.delimited_tag(number), field)
        return bytes(cleaned)

    decoded = decode(remove_unparsable_spans(body, 0), max_records)
    decoded.rejected += unparsable.rejected
    decoded.first_rejection = unparsable.first_rejection or decoded.first_rejection
    return decoded


def _read_span_name(span: bytes) -> str:
    with suppress(DecodeError):
        return next(wire.iter_field_values(span, _SPAN_NAME_FIELD), b"").decode(errors="replace")
    return ""


def _decode_span(
    span: trace_pb2.Span,
    scope: str,
    resource: dict[str, Any],
    extra: dict[str, Any],
    decoded: Decoded,
) -> Span:
    extra_values = (
        span.trace_state,
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count,
    )
    if any(extra_values):
        extra = extra | {
            name: value for name, value in zip(EXTRA_FIELDS, extra_values, strict=True) if value
        }
    status, events, links = span.status, span.events, span.links
    if child_records := len(events) + len(links):
        decoded.count_records(child_records)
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
        decode_attributes(span.attributes),
        [
            {
                "name": event.name,
                "time_ns": event.time_unix_nano,
                "attributes": decode_attributes(event.attributes),
            }
            for event in events
        ]
        if child_records
        else [],
        [
            {
                "trace_id": link.trace_id.hex(),
                "span_id": link.span_id.hex(),
                "attributes": decode_attributes(link.attributes),
            }
            for link in links
        ]
        if child_records
        else [],
        resource,
        extra,
    )


def decode_attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    # Nearly every value is a string or a count. Trying those two first halves the time.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or decode_value(value)
        for pair in pairs
    }


def decode_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "int_value":
            return value.int_value
        case "bool_value":
            return value.bool_value
        case "double_value":
            return to_json_float(value.double_value)
        case "array_value":
            return [decode_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return decode_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None
