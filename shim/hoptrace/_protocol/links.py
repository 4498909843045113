"""Span links: those that describe a handoff, and those from a run to the traces around it."""

import re
from collections.abc import Sequence

from opentelemetry import trace

from hoptrace._protocol import semconv

# A span can join or link to a trace only through a span id. This stands in where none is known.
NO_SPAN = 1
# This `tracestate` entry lists the traces that a run inherits labels from, nearest first. It lets
# a run in the next process inherit from them too. An entry has room for seven ids.
_TRACE_STATE_KEY = "hoptrace"
_MAX_ENCLOSING = 7


def handoff_link(
    channel: str,
    source: trace.SpanContext,
    sender: str | None,
    sent_ns: int | None,
    size: int | None,
) -> trace.Link:
    attributes = {
        semconv.LINK_CHANNEL: channel,
        semconv.LINK_SENDER: sender,
        semconv.LINK_SENT_NS: sent_ns,
        semconv.LINK_SIZE: size,
    }
    return trace.Link(
        source, {key: value for key, value in attributes.items() if value is not None}
    )


def enclosing_links(span: trace.SpanContext, inherit: bool) -> list[trace.Link]:
    """Link to the span that a run begins in, and to the traces that its run inherits from."""
    listed = re.findall(r"[0-9a-f]{32}", span.trace_state.get(_TRACE_STATE_KEY) or "")
    outer = (trace.SpanContext(int(each, 16), NO_SPAN, is_remote=True) for each in listed)
    return [
        trace.Link(span, {semconv.LINK_ENCLOSING: inherit}),
        *(trace.Link(each, {semconv.LINK_ENCLOSING: True}) for each in outer),
    ]


def is_enclosing(link: trace.Link) -> bool:
    return semconv.LINK_ENCLOSING in (link.attributes or ())


def trace_state_for(links: Sequence[trace.Link]) -> trace.TraceState | None:
    """Return the `tracestate` of a run that has these enclosing links."""
    ids = [
        trace.format_trace_id(link.context.trace_id)
        for link in links
        if (link.attributes or {}).get(semconv.LINK_ENCLOSING)
    ]
    return trace.TraceState([(_TRACE_STATE_KEY, ".".join(ids[:_MAX_ENCLOSING]))]) if ids else None
