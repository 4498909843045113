"""SDK spans to OTLP requests."""

from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan

from hoptrace import _names
from hoptrace._guard import warn_once

_MAX_REQUEST_BYTES = 4 * 2**20


def encode(spans: Sequence[ReadableSpan]) -> list[bytes]:
    """Requests of a size that servers take. A span that cannot be encoded costs only itself."""
    if not spans:
        return []
    try:
        body: bytes = encode_spans(spans).SerializeToString()
        if len(body) <= _MAX_REQUEST_BYTES or len(spans) == 1:
            return [body]
    except Exception as error:
        if len(spans) == 1:
            warn_once("encode", f"dropped the span {spans[0].name!r}, which is not valid: {error}")
            return []
    half = len(spans) // 2
    return encode(spans[:half]) + encode(spans[half:])


def start_record(span: ReadableSpan) -> ReadableSpan:
    """A copy of an open span, with no end."""
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=(span.attributes or {}).copy() | {_names.STARTED: True},  # type: ignore[attr-defined]
        links=span.links,
        kind=span.kind,
        start_time=span.start_time,
        end_time=0,
        instrumentation_scope=span.instrumentation_scope,
    )
