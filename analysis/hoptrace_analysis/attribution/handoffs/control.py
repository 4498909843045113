"""Handoffs of control: transfers, messages that a framework's runtime relays, and calls."""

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
    received_refs = {handoff.source_ref for handoff in run.handoffs}
    steps = [step for step in steps if step.role is not Role.SEND or step.ref not in received_refs]
    by_name: dict[str, list[Turn]] = defaultdict(list, {"": run.turns})
    for turn in run.turns:
        by_name[_normalize_name(turn.agent)].append(turn)
    for step in steps:
        sender = step.turn
        after_ns = step.end if step.starts_turn else step.start
        for name in step.transfers_to:
            turns = by_name[_normalize_name(name) if name else ""]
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
                    added = run.handoffs[-1]
                    added.source_ref, added.payload_step, added.size = (
                        step.ref,
                        step,
                        step.input_size,
                    )


def _normalize_name(name: str) -> str:
    """Frameworks derive a tool's name from an agent's by changing its case and punctuation."""
    return re.sub(r"[\W_]+", "_", name.lower())


def find_relays(run: Run, steps_by_ref: Mapping[SpanRef, Step]) -> None:
    """A runtime broadcasts to all agents. Only the message that starts a turn is a handoff."""
    cache: dict[Step, Step | None] = {}
    for turn in run.turns:
        parent = turn.start_step.parent if turn.start_step else None
        if parent is None or parent.role is not Role.RUNTIME or turn.inbound:
            continue
        published = (
            steps_by_ref.get(link.ref) for link in parent.links if link.ref[0] in run.trace_ids
        )
        publishers = (_find_publisher(step, run, steps_by_ref, cache) for step in published if step)
        for step in {
            step.turn: step for step in publishers if step and step.turn is not turn
        }.values():
            if step.turn.agent == turn.agent:
                turn.continues = step.turn
            else:
                add_starting_handoff(run, Channel.MESSAGE, step, turn, step.end)
                turn.inbound[-1].status = "read"


def _find_publisher(
    step: Step, run: Run, steps_by_ref: Mapping[SpanRef, Step], cache: dict[Step, Step | None]
) -> Step | None:
    """Follow a runtime's links back to the nearest step in which an agent published."""
    path: list[Step] = []
    current: Step | None = step
    while current is not None and current not in cache:
        cache[current] = None
        path.append(current)
        parent = current.parent
        if current.role is Role.RUNTIME and current.links:
            ref = current.links[0].ref
            current = steps_by_ref.get(ref) if ref[0] in run.trace_ids else None
        elif parent is None or parent.role is not Role.RUNTIME:
            cache[current] = current if current.turn.start_step is not None else None
        # The runtime may publish on behalf of an agent that has just finished.
        elif finished_turns := [
            c for c in parent.children if c.starts_turn and c.end <= current.start
        ]:
            cache[current] = finished_turns[-1]
        else:
            current = parent
    publisher = cache[current] if current is not None else None
    cache.update(dict.fromkeys(path, publisher))
    return publisher


def find_calls(run: Run) -> None:
    first_stages: dict[Step | None, int] = {}
    for turn in run.turns:
        caller, start_step = turn.caller, turn.start_step
        if caller is None or start_step is None or turn.continues is not None:
            continue
        # A graph's caller starts only its first nodes. Later nodes follow those.
        if start_step.stage is not None and start_step.stage > first_stages.setdefault(
            start_step.parent, start_step.stage
        ):
            continue
        if any(_explains_nesting(handoff, turn) for handoff in turn.inbound):
            continue
        caller_id = caller.start_step.agent_id if caller.start_step else None
        if caller.agent == turn.agent and caller_id == start_step.agent_id:
            turn.continues = caller
        elif start_step.parent is not None:
            add_starting_handoff(run, Channel.CALL, start_step.parent, turn, turn.start)


def _explains_nesting(handoff: Handoff, turn: Turn) -> bool:
    """Whether this handoff is the reason that the turn is inside another agent's span."""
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
