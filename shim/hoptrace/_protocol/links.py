"""Links that say what kind of handoff they are."""

from opentelemetry import trace

from hoptrace._protocol import semconv


def handoff_link(
    channel: str,
    source: trace.SpanContext,
    sender: str | None,
    sent_ns: int | None,
    size: int | None,
) -> trace.Link:
    facts = {
        semconv.LINK_CHANNEL: channel,
        semconv.LINK_SENDER: sender,
        semconv.LINK_SENT_NS: sent_ns,
        semconv.LINK_SIZE: size,
    }
    return trace.Link(source, {key: fact for key, fact in facts.items() if fact is not None})
