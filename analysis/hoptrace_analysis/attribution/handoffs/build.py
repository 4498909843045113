"""Builds handoffs and adds them to a run."""

from collections.abc import Mapping

from hoptrace_analysis.model import Channel, Handoff, Link, Repair, Run, Step, Turn
from hoptrace_analysis.model.span import SpanRef


def add_handoff(run: Run, handoff: Handoff) -> None:
    run.handoffs.append(handoff)
    if handoff.turn is not None:
        handoff.turn.inbound.append(handoff)


def add_starting_handoff(
    run: Run, channel: Channel, source: Step, turn: Turn, sent_ns: int
) -> None:
    """Add a handoff that starts `turn`. Its payload is the turn's input."""
    handoff = Handoff(
        channel,
        source.turn.agent,
        turn.agent,
        turn,
        turn.start_step,
        sent_ns,
        turn.start,
        source,
        source.ref,
        turn.start_step,
        size=turn.start_step.input_size if turn.start_step else None,
        starts_turn=True,
    )
    add_handoff(run, handoff)


def handoff_from_link(
    run: Run,
    channel: Channel,
    link: Link,
    steps_by_ref: Mapping[SpanRef, Step],
    turn: Turn,
    target: Step,
    at_ns: int,
) -> Handoff | None:
    """The handoff that a link represents, or None if its sender is unknown."""
    source = steps_by_ref.get(link.ref)
    is_in_run = source is not None and source.span.trace_id in run.trace_ids
    if source is not None and (is_in_run or not link.is_self_contained):
        size = link.size if channel is Channel.VALUE else source.input_size
        sender, sent_ns = source.turn.agent, source.end
        if channel is Channel.VALUE and source.turn.start_step:
            sent_ns = source.turn.end
        if at_ns < source.start:
            early_ms = (source.start - at_ns) / 1e6
            note = f"received a {channel} {early_ms:,.1f} ms before it was sent (clock skew)"
            run.repairs.append(Repair("clock_skew", target, note))
    elif link.sender is not None:
        sender, sent_ns, size = link.sender, link.sent_ns or at_ns, link.size
    else:
        return None
    source = source if is_in_run else None
    return Handoff(
        channel, sender, turn.agent, turn, target, sent_ns, at_ns, source, link.ref, source, size
    )
