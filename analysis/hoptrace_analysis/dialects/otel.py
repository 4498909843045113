"""What any OpenTelemetry span can carry: links, errors, session and user."""

from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.model import Link, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import STATUS_ERROR, Span

_MAX_ERROR = 500


def read(span: Span, step: Step) -> None:
    if span.links:
        step.links = tuple(Link((link["trace_id"], link["span_id"])) for link in valid_links(span))
    if span.status_code == STATUS_ERROR:
        step.error = _error(span)[:_MAX_ERROR]
    if semconv.SESSION in span.attributes or semconv.USER in span.attributes:
        step.session = text(span.attributes, semconv.SESSION)
        step.user = text(span.attributes, semconv.USER)


def valid_links(span: Span) -> list[dict[str, Any]]:
    """The span's links, except those with zero ids, which were made with no current span."""
    return [link for link in span.links if link["trace_id"].strip("0")]


def _error(span: Span) -> str:
    for event in reversed(span.events):
        if event["name"] == "exception" and (kind := text(event["attributes"], "exception.type")):
            message = text(event["attributes"], "exception.message")
            kind = kind.rpartition(".")[2]
            return f"{kind}: {message}" if message else kind
    return span.status_message or text(span.attributes, semconv.ERROR_TYPE) or "error"
