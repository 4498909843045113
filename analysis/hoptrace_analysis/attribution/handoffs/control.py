"""Handoffs of control: transfers, a runtime's relays, and calls."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping

from hoptrace_analysis.attribution.handoffs.build import add_starting_handoff
from hoptrace_analysis.model import Channel, Handoff, Role, Run, Step, Turn
from hoptrace_analysis.model.span import SpanRef


def find_transfers(run: Run) -> None:
    steps = [step for step in run.steps if step.transfers_to and step.error is None]
    if not steps:
        return
    taken = {handoff.source_ref for handoff in run.handoffs}
    steps = [step for step in steps if step.role is not Role.SEND or step.ref not in taken]
    by_name: dict[str, list[Turn]] = defaultdict(list, {"": run.turns})
    for turn in run.turns:
        by_name[_plain(turn.agent)].append(turn)
    for step in steps:
        sender = step.turn
        after_ns = step.end if step.starts_turn else step.start
        for name in step.transfers_to:
            turns = by_name[_plain(name) if name else ""]
            later = range(bisect_left(turns, after_ns, key=lambda turn: turn.start), len(turns))
            receiver = next((turns[i] for i in later if turns[i] is not sender), None)
            if receiver is None or sender.end_step is None or receiver.agent == sender.agent:
                continue
            if not any(h.source and h.source.turn is sender for h in receiver.inbound):
                # Some frameworks run the receiver within the sender's span.
                if sender.end <= receiver.start:
                    add_starting_handoff(
                        run, Channel.TRANSFER, sender.end_step, receiver, sender.end
                    )
                else:
                    add_starting_handoff(
                        run, Channel.TRANSFER, step, receiver, min(step.end, receiver.start)
                    )
                if step.role is Role.SEND:
                    booked = run.handoffs[-1]
                    booked.source_ref, booked.payload_step, booked.size = (
                        step.ref,
                        step,
                        step.input_size,
                    )


def _plain(name: str) -> str:
    """Frameworks make a tool's name from an agent's by changing its case and punctuation."""
    return re.sub(r"[\W_]+", "_", name.lower())


def find_relays(run: Run, known: Mapping[SpanRef, Step]) -> None:
    """A runtime tells every agent of everything. What counts is who spoke to start each turn."""
    causes: dict[Step, Step | None] = {}
    for turn in run.turns:
        parent = turn.start_step.parent if turn.start_step else None
        if parent is None or parent.role is not Role.RUNTIME or turn.inbound:
            continue
        published = (known.get(link.ref) for link in parent.links if link.ref[0] in run.trace_ids)
        spoken = (_cause(step, run, known, causes) for step in published if step)
        for step in {step.turn: step for step in spoken if step and step.turn is not turn}.values():
            if step.turn.agent == turn.agent:
                turn.continues = step.turn
            else:
                add_starting_handoff(run, Channel.MESSAGE, step, turn, step.end)
                turn.inbound[-1].status = "read"


def _cause(
    step: Step, run: Run, known: Mapping[SpanRef, Step], causes: dict[Step, Step | None]
) -> Step | None:
    """Follow a runtime's links back to the nearest thing that an agent published."""
    trail: list[Step] = []
    at: Step | None = step
    while at is not None and at not in causes:
        causes[at] = None
        trail.append(at)
        parent = at.parent
        if at.role is Role.RUNTIME and at.links:
            ref = at.links[0].ref
            at = known.get(ref) if ref[0] in run.trace_ids else None
        elif parent is None or parent.role is not Role.RUNTIME:
            causes[at] = at if at.turn.start_step is not None else None
        # The runtime may publish on an agent's behalf, once that has finished.
        elif spoke := [c for c in parent.children if c.starts_turn and c.end <= at.start]:
            causes[at] = spoke[-1]
        else:
            at = parent
    found = causes[at] if at is not None else None
    causes.update(dict.fromkeys(trail, found))
    return found


def find_calls(run: Run) -> None:
    first_stages: dict[Step | None, int] = {}
    for turn in run.turns:
        caller, head = turn.caller, turn.start_step
        if caller is None or head is None or turn.continues is not None:
            continue
        # A graph's caller starts its first nodes. The later ones follow those.
        if head.stage is not None and head.stage > first_stages.setdefault(head.parent, head.stage):
            continue
        if any(_accounts_for_start(handoff, turn) for handoff in turn.inbound):
            continue
        if caller.agent == turn.agent:
            turn.continues = caller
        elif head.parent is not None:
            add_starting_handoff(run, Channel.CALL, head.parent, turn, turn.start)


def _accounts_for_start(handoff: Handoff, turn: Turn) -> bool:
    """Whether this handoff is why the turn lies within another agent's span."""
    source = handoff.source
    if source is None:
        return False
    is_relayed = (
        handoff.status is not None
        and source.role is not Role.SEND
        and not (turn.start_step and turn.start_step.links)
    )
    if handoff.channel is Channel.TRANSFER or is_relayed:
        return True
    is_request = source.start <= turn.start and turn.end <= source.end
    return source.turn is turn.caller and (handoff.starts_turn or is_request)
