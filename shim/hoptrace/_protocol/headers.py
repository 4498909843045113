"""The headers that travel with a message.

`traceparent` and `tracestate` are W3C Trace Context. `hoptrace` is a URL-encoded query string:
`v` (the format, 1), `at` (nanoseconds), and if known `from`, `via` (the destination) and `size`.
A reader ignores fields that it does not know.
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
_w3c = TraceContextTextMapPropagator()


@dataclass(frozen=True, slots=True)
class Origin:
    """The send that a message came from."""

    link: trace.Link
    destination: str | None

    @property
    def span(self) -> trace.SpanContext:
        return self.link.context

    def marked(self, attributes: dict[str, str]) -> "Origin":
        if not attributes:
            return self
        return Origin(
            trace.Link(self.span, {**(self.link.attributes or {}), **attributes}), self.destination
        )


def write(
    span: trace.Span, sender: str | None, via: str | None, size: int | None
) -> dict[str, str]:
    headers: dict[str, str] = {}
    _w3c.inject(headers, trace.set_span_in_context(span))
    if headers:
        fields = {"v": 1, "at": time.time_ns(), "from": sender, "via": via, "size": size}
        headers[_HEADER] = urlencode({k: v for k, v in fields.items() if v is not None})
    return headers


def batch(headers: Any) -> list[Any]:
    """The headers of each message, whether those of one or of several are given."""
    if headers is None or isinstance(headers, str | bytes) or hasattr(headers, "items"):
        return [headers]
    if hasattr(headers, "model_dump"):  # MCP's `_meta`.
        return [headers.model_dump()]
    items = list(headers)
    is_pairs = all(isinstance(item, tuple) and len(item) == 2 for item in items)
    return [dict(items)] if is_pairs else items


def read(headers: Any) -> Origin | None:
    """None for a message that was not traced. Names may be in any case, and text may be bytes."""
    if isinstance(headers, str | bytes):
        text = _text(headers).strip()
        headers = json.loads(text) if text.startswith("{") else {"traceparent": text}
    if not headers:
        return None
    ours = {name: _text(v) for key, v in headers.items() if (name := _text(key).lower()) in NAMES}
    span = trace.get_current_span(_w3c.extract(ours, context.Context())).get_span_context()
    if not span.is_valid:
        return None
    fields = dict(parse_qsl(ours.get(_HEADER, "")))
    sent_ns, size = _count(fields.get("at", "")), _count(fields.get("size", ""))
    return Origin(
        handoff_link("message", span, fields.get("from"), sent_ns, size), fields.get("via")
    )


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _count(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 19 and int(text) < 2**63 else None
