"""What any OpenTelemetry span can carry: links and errors."""

from typing import Any

from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import PAYLOAD_KEYS
from hoptrace_analysis.model import Link, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import STATUS_ERROR, Span

_TRACEBACK = "Traceback (most recent call last):"
_MAX_ERROR = 500
_END_MARGIN_NS = 5_000_000


def read(span: Span, step: Step) -> None:
    if span.links:
        step.links = tuple(Link((link["trace_id"], link["span_id"])) for link in valid_links(span))
    if span.status_code == STATUS_ERROR or (span.events and _has_uncaught_exception(span)):
        step.error = error_of(span)


def valid_links(span: Span) -> list[dict[str, Any]]:
    """The span's links, except those with zero ids, which were made with no current span."""
    return [link for link in span.links if link["trace_id"].strip("0")]


def _has_uncaught_exception(span: Span) -> bool:
    """Whether an exception escaped, or was the last thing in a span that gave no result."""
    exceptions = [event for event in span.events if event["name"] == "exception"]
    if any(str(e["attributes"].get("exception.escaped")).lower() == "true" for e in exceptions):
        return True
    if not exceptions or span.scope == semconv.SCOPE or not span.end_ns:
        return False
    outputs = (*PAYLOAD_KEYS[semconv.OUTPUT], semconv.OUTPUT + semconv.DIGEST)
    margin_ns = min(_END_MARGIN_NS, (span.end_ns - span.start_ns) // 10)
    is_last = exceptions[-1]["time_ns"] >= span.end_ns - margin_ns
    return is_last and span.attributes.keys().isdisjoint(outputs)


def error_of(span: Span) -> str:
    """The start of the error, without a stack trace that the emitter has added to its message."""
    error = whole_error(span)
    message, has_trace, _ = error.partition(_TRACEBACK)
    is_enough = has_trace and message.partition(": ")[2].strip()
    return (message.rstrip() if is_enough else error)[:_MAX_ERROR]


def whole_error(span: Span) -> str:
    for event in reversed(span.events):
        if event["name"] == "exception" and (kind := text(event["attributes"], "exception.type")):
            message = text(event["attributes"], "exception.message")
            kind = kind.rpartition(".")[2]
            return f"{kind}: {message}" if message else kind
    return span.status_message or text(span.attributes, semconv.ERROR_TYPE) or "error"
