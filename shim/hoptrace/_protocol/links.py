"""Span links that describe a handoff: its channel, sender, time of sending and size."""

from opentelemetry import trace

from hoptrace._protocol import semconv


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
