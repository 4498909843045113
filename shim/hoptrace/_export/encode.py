"""SDK spans to OTLP requests.

The exporter's own encoder builds each message and then copies it into its parent, which takes
longer than all the rest of a traced call. This one fills them in place.
"""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext

from hoptrace._capture.scrub import scrubbed, scrubbed_status
from hoptrace._capture.serialize import encodable
from hoptrace._guard import warn_once
from hoptrace._protocol import semconv

_MAX_REQUEST_BYTES = 4 * 2**20


class Request(NamedTuple):
    body: bytes
    spans: int


def encode(spans: Sequence[ReadableSpan]) -> list[Request]:
    """Requests of a size that servers take. A span that cannot be encoded costs only itself."""
    if not spans:
        return []
    try:
        body = _serialize(spans)
        if len(body) <= _MAX_REQUEST_BYTES or len(spans) == 1:
            return [Request(body, len(spans))]
    except Exception as error:
        if len(spans) == 1:
            warn_once("encode", f"dropped the span {spans[0].name!r}, which is not valid: {error}")
            return []
    half = len(spans) // 2
    return encode(spans[:half]) + encode(spans[half:])


def _serialize(spans: Sequence[ReadableSpan]) -> bytes:
    # On the wire it is the same as `ExportTraceServiceRequest`.
    request = TracesData()
    groups: dict[tuple[int, int], Any] = {}
    for span in spans:
        scope = span.instrumentation_scope
        group = groups.get((id(span.resource), id(scope)))
        if group is None:
            by_resource = request.resource_spans.add()
            _fill(by_resource.resource.attributes, span.resource.attributes)
            group = groups[id(span.resource), id(scope)] = by_resource.scope_spans.add()
            if scope is not None:
                group.scope.name, group.scope.version = scope.name, scope.version or ""
        _add_span(group.spans, span, is_ours=scope is not None and scope.name == semconv.SCOPE)
    return request.SerializeToString()


def _add_span(into: Any, span: ReadableSpan, is_ours: bool) -> None:
    context, parent, status = span.context, span.parent, span.status
    assert context is not None
    message = into.add(
        trace_id=context.trace_id.to_bytes(16),
        span_id=context.span_id.to_bytes(8),
        parent_span_id=parent.span_id.to_bytes(8) if parent else None,
        name=encodable(span.name),
        kind=span.kind.value + 1,
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
    )
    attributes = _plain(span.attributes)
    _fill(message.attributes, attributes if is_ours else scrubbed(attributes))
    if context.trace_state:
        message.trace_state = context.trace_state.to_header()
    if dropped := span.dropped_attributes:
        message.dropped_attributes_count = dropped
    if status.status_code.value:
        description = status.description or ""
        message.status.code = status.status_code.value
        message.status.message = description if is_ours else scrubbed_status(description)
    # The SDK locks and copies its lists when asked for them, even the empty ones that most are.
    for event in span.events if getattr(span, "_events", True) else ():
        attributes = _plain(event.attributes)
        added = message.events.add(name=encodable(event.name), time_unix_nano=event.timestamp)
        _fill(added.attributes, attributes if is_ours else scrubbed(attributes))
    for link in span.links if getattr(span, "_links", True) else ():
        ids = {
            "trace_id": link.context.trace_id.to_bytes(16),
            "span_id": link.context.span_id.to_bytes(8),
        }
        _fill(message.links.add(**ids).attributes, link.attributes or {})


def _plain(attributes: Any) -> Mapping[str, Any]:
    """One copy is far quicker than the SDK's mapping, which runs Python code for each key."""
    return attributes.copy() if hasattr(attributes, "copy") else attributes or {}


def _fill(pairs: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        if type(value) is str and value.isascii():
            pairs.add(key=key).value.string_value = value
        else:
            _set(pairs.add(key=key).value, value)


def _set(slot: Any, value: Any) -> None:
    if isinstance(value, bool):
        slot.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        slot.int_value = value
    elif isinstance(value, float):
        slot.double_value = value
    elif isinstance(value, bytes):
        slot.bytes_value = value
    elif isinstance(value, Mapping):
        slot.kvlist_value.SetInParent()
        _fill(slot.kvlist_value.values, value)
    elif isinstance(value, list | tuple):
        slot.array_value.SetInParent()
        for item in value:
            _set(slot.array_value.values.add(), item)
    elif value is not None:
        slot.string_value = encodable(str(value))


class Losses:
    """Counts dropped spans. Its notice is a span, and each one supersedes the one before."""

    def __init__(self) -> None:
        self.id = os.urandom(16).hex()
        self.is_news = False
        self._spans = 0
        self._cause = ""
        self._since_ns = 0

    def add(self, spans: int, cause: str) -> None:
        self._since_ns = self._since_ns or time.time_ns()
        self._spans += spans
        self._cause = cause
        self.is_news = True

    def notice(self) -> bytes:
        span = ReadableSpan(
            "spans dropped",
            SpanContext(int(self.id, 16), 1, is_remote=False),
            resource=Resource({}),
            attributes={semconv.DROPPED_SPANS: self._spans, semconv.DROPPED_CAUSE: self._cause},
            start_time=self._since_ns,
            end_time=time.time_ns(),
            instrumentation_scope=InstrumentationScope(semconv.SCOPE),
        )
        return encode([span])[0].body


def start_record(span: ReadableSpan) -> ReadableSpan:
    """A copy of an open span, with no end."""
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes={**_plain(span.attributes), semconv.STARTED: True},
        links=span.links,
        kind=span.kind,
        start_time=span.start_time,
        end_time=0,
        instrumentation_scope=span.instrumentation_scope,
    )
