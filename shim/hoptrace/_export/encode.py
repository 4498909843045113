"""Encodes the SDK's spans as OTLP requests.

OpenTelemetry's encoder builds each protobuf message and then copies it into its parent, which takes
longer than all the rest of a traced call. This encoder lets protobuf build them in place.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind

from hoptrace._capture.scrub import scrub_attributes, scrub_event_name, scrub_status
from hoptrace._capture.serialize import encodable
from hoptrace._guard import warn_once
from hoptrace._protocol import semconv

_KINDS = {kind: kind.value + 1 for kind in SpanKind}
_MAX_REQUEST_BYTES = 4 * 2**20


class Request(NamedTuple):
    body: bytes
    span_count: int


def encode(spans: Sequence[ReadableSpan], extra_resource: Mapping[str, str]) -> list[Request]:
    """Encode spans as requests small enough for servers. Only an invalid span is dropped."""
    if not spans:
        return []
    try:
        body = _serialize(spans, extra_resource)
        if len(body) <= _MAX_REQUEST_BYTES or len(spans) == 1:
            return [Request(body, len(spans))]
    except Exception as error:
        if len(spans) == 1:
            warn_once("encode", f"dropped the span {spans[0].name!r}, which is not valid: {error}")
            return []
    half = len(spans) // 2
    return encode(spans[:half], extra_resource) + encode(spans[half:], extra_resource)


def _serialize(spans: Sequence[ReadableSpan], extra_resource: Mapping[str, str]) -> bytes:
    # On the wire, this is the same as `ExportTraceServiceRequest`.
    request = TracesData()
    groups: dict[tuple[int, int], Any] = {}
    for span in spans:
        scope = span.instrumentation_scope
        group = groups.get((id(span.resource), id(scope)))
        if group is None:
            resource = {"attributes": _key_values({**span.resource.attributes, **extra_resource})}
            resource_spans = request.resource_spans.add(resource=resource)
            group = groups[id(span.resource), id(scope)] = resource_spans.scope_spans.add()
            if scope is not None:
                group.scope.name, group.scope.version = scope.name, scope.version or ""
        _add_span(group.spans, span, from_shim=scope is not None and scope.name == semconv.SCOPE)
    return request.SerializeToString()


def _add_span(messages: Any, span: ReadableSpan, from_shim: bool) -> None:
    """Append `span` to a repeated field. Spans of other instrumentations are scrubbed first."""
    context, parent, status = span.context, span.parent, span.status
    assert context is not None
    attributes = _as_dict(span.attributes)
    message = messages.add(
        trace_id=context.trace_id.to_bytes(16),
        span_id=context.span_id.to_bytes(8),
        parent_span_id=parent.span_id.to_bytes(8) if parent else None,
        name=encodable(span.name),
        kind=_KINDS[span.kind],
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        attributes=_key_values(attributes if from_shim else scrub_attributes(attributes)),
    )
    if context.trace_state:
        message.trace_state = context.trace_state.to_header()
    if dropped := span.dropped_attributes:
        message.dropped_attributes_count = dropped
    if not status.is_unset:
        description = status.description or ""
        message.status.code = status.status_code.value
        message.status.message = description if from_shim else scrub_status(description)
    # The SDK's properties lock and copy these lists even when they are empty, as most are.
    for event in span.events if getattr(span, "_events", True) else ():
        attributes = _as_dict(event.attributes)
        message.events.add(
            name=event.name if from_shim else scrub_event_name(event.name),
            time_unix_nano=event.timestamp,
            attributes=_key_values(attributes if from_shim else scrub_attributes(attributes)),
        )
    for link in span.links if getattr(span, "_links", True) else ():
        attributes = _as_dict(link.attributes)
        message.links.add(
            trace_id=link.context.trace_id.to_bytes(16),
            span_id=link.context.span_id.to_bytes(8),
            attributes=_key_values(attributes if from_shim else scrub_attributes(attributes)),
        )


def _as_dict(attributes: Any) -> Mapping[str, Any]:
    """Copy attributes to a dict. Reading the SDK's mapping runs Python code for each key."""
    return attributes.copy() if hasattr(attributes, "copy") else attributes or {}


def _key_values(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"string_value": value if value.isascii() else encodable(value)}
    if isinstance(value, bool):
        return {"bool_value": value}
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return {"int_value": value}
    if isinstance(value, float):
        return {"double_value": value}
    if isinstance(value, bytes):
        return {"bytes_value": value}
    if isinstance(value, Mapping):
        return {"kvlist_value": {"values": _key_values(value)}}
    if isinstance(value, list | tuple):
        return {"array_value": {"values": [_any_value(item) for item in value]}}
    return {} if value is None else {"string_value": encodable(str(value))}


def count_spans(body: bytes) -> int:
    groups = (
        group for each in TracesData.FromString(body).resource_spans for group in each.scope_spans
    )
    return sum(len(group.spans) for group in groups)


def split(body: bytes) -> list[Request]:
    """Split an encoded request into two, each with half of its spans."""
    total = count_spans(body)
    halves = []
    for start, end in ((0, total // 2), (total // 2, total)):
        request, offset = TracesData.FromString(body), 0
        for resource_spans in request.resource_spans:
            for group in resource_spans.scope_spans:
                count = len(group.spans)
                del group.spans[max(end - offset, 0) :]
                del group.spans[: max(start - offset, 0)]
                offset += count
        kept = [each for each in request.resource_spans if any(g.spans for g in each.scope_spans)]
        halves.append(Request(TracesData(resource_spans=kept).SerializeToString(), end - start))
    return halves


def start_record(span: ReadableSpan) -> ReadableSpan:
    """Return a copy of an open span, without an end, to record that the span has started."""
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes={**_as_dict(span.attributes), semconv.STARTED: True},
        links=span.links,
        kind=span.kind,
        start_time=span.start_time,
        end_time=0,
        instrumentation_scope=span.instrumentation_scope,
    )
