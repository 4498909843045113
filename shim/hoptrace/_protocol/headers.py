"""The headers that travel with a message.

`traceparent` and `tracestate` are W3C Trace Context. `hoptrace` is a URL-encoded query string:
`v` (the format version, 1), `at` (the time of sending, in nanoseconds) and, if known, `from` (the
sending agent), `via` (the destination) and `size` (in bytes). A reader ignores unknown fields.
"""

import json
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from hoptrace._protocol.links import handoff_link

_HEADER = "hoptrace"
NAMES = ("traceparent", "tracestate", _HEADER)
# With `Bus(carry=...)`, the headers travel in a dict field of the message. If that field held no
# dict, this key beside the headers says how the receiver should restore it.
ORIGINAL_FIELD = "hoptrace-was"
FIELD_WAS_ABSENT = "absent"
FIELD_WAS_NULL = "null"
_w3c = TraceContextTextMapPropagator()


@dataclass(frozen=True, slots=True)
class MessageOrigin:
    """The send that a message came from: a link to its span, and its queue, topic or recipient."""

    link: trace.Link
    destination: str | None

    @property
    def span(self) -> trace.SpanContext:
        return self.link.context

    def with_link_attributes(self, attributes: dict[str, str]) -> "MessageOrigin":
        if not attributes:
            return self
        return MessageOrigin(
            trace.Link(self.span, {**(self.link.attributes or {}), **attributes}), self.destination
        )


def build(
    span: trace.Span, sender: str | None, via: str | None, size: int | None
) -> dict[str, str]:
    """Return the headers for a message that `span` sends, or `{}` if the span is invalid."""
    headers: dict[str, str] = {}
    _w3c.inject(headers, trace.set_span_in_context(span))
    if headers:
        fields = {"v": 1, "at": time.time_ns(), "from": sender, "via": via, "size": size}
        headers[_HEADER] = urlencode({k: v for k, v in fields.items() if v is not None})
    return headers


def per_message(headers: Any) -> list[Any]:
    """Return a list of each message's headers, given those of one message or of a batch."""
    if headers is None or isinstance(headers, str | bytes) or hasattr(headers, "items"):
        return [headers]
    if hasattr(headers, "model_dump"):  # MCP's `_meta`.
        return [headers.model_dump()]
    items = list(headers)
    is_pairs = all(isinstance(item, tuple) and len(item) == 2 for item in items)
    return [dict(items)] if is_pairs else items


def parse(headers: Any) -> MessageOrigin | None:
    """Return a message's origin, or None if the message was not traced.

    `headers` is a mapping, its JSON text, or a `traceparent` value alone. Names may be in any case,
    and any text may be bytes.
    """
    if isinstance(headers, str | bytes):
        text = _to_str(headers).strip()
        headers = json.loads(text) if text.startswith("{") else {"traceparent": text}
    if not headers:
        return None
    trace_headers = {
        name: _to_str(v) for key, v in headers.items() if (name := _to_str(key).lower()) in NAMES
    }
    span = trace.get_current_span(_w3c.extract(trace_headers, context.Context())).get_span_context()
    if not span.is_valid:
        return None
    fields = dict(parse_qsl(trace_headers.get(_HEADER, "")))
    sent_ns, size = _parse_int64(fields.get("at", "")), _parse_int64(fields.get("size", ""))
    return MessageOrigin(
        handoff_link("message", span, fields.get("from"), sent_ns, size), fields.get("via")
    )


def _to_str(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _parse_int64(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 19 and int(text) < 2**63 else None
