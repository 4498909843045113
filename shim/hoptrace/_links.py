"""Links that say what kind of handoff they are."""

from opentelemetry import trace

from hoptrace import _names


def handoff_link(
    channel: str,
    source: trace.SpanContext,
    sender: str | None,
    sent_ns: int | None,
    size: int | None,
) -> trace.Link:
    facts = {
        _names.LINK_CHANNEL: channel,
        _names.LINK_SENDER: sender,
        _names.LINK_SENT_NS: sent_ns,
        _names.LINK_SIZE: size,
    }
    return trace.Link(source, {key: fact for key, fact in facts.items() if fact is not None})
