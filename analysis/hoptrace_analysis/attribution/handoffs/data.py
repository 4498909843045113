"""Handoffs of data that the shim recorded: return values passed on, and reads of shared state."""

from collections.abc import Mapping

from hoptrace_analysis.attribution.handoffs.build import add_handoff, handoff_from_link
from hoptrace_analysis.model import NO_AGENT, Channel, Role, Run, Step, Turn
from hoptrace_analysis.model.span import SpanRef


def find_values(run: Run, steps_by_ref: Mapping[SpanRef, Step]) -> None:
    for turn in run.turns:
        # If a framework also traced the turn, the shim's span may not be its start step.
        for step in turn.steps:
            if step.links and step.role is Role.AGENT:
                _add_value_handoffs(run, steps_by_ref, turn, step)


def _add_value_handoffs(
    run: Run, steps_by_ref: Mapping[SpanRef, Step], turn: Turn, step: Step
) -> None:
    senders = {handoff.source.turn for handoff in turn.inbound if handoff.source}
    for link in step.links:
        if link.channel is not Channel.VALUE:
            continue
        handoff = handoff_from_link(run, Channel.VALUE, link, steps_by_ref, turn, step, step.start)
        if handoff is None or (handoff.source and handoff.source.turn in senders):
            continue
        if handoff.sender != turn.agent:
            handoff.starts_turn = turn.caller is None
            add_handoff(run, handoff)
        elif handoff.source and handoff.source.turn is not turn and not turn.inbound:
            turn.continues = handoff.source.turn


def find_state_reads(run: Run, steps_by_ref: Mapping[SpanRef, Step]) -> None:
    seen: set[tuple[SpanRef, Turn]] = set()
    reads = [step for step in run.steps if step.role is Role.STATE_READ and step.turn.start_step]
    for step in sorted(reads, key=lambda read: read.start):
        for link in step.links:
            if (link.ref, step.turn) in seen:
                continue
            seen.add((link.ref, step.turn))
            handoff = handoff_from_link(
                run, Channel.STATE, link, steps_by_ref, step.turn, step, step.start
            )
            if handoff is not None and handoff.sender not in (NO_AGENT, step.turn.agent):
                add_handoff(run, handoff)
