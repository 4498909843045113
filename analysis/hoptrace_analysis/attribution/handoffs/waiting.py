"""Marks the handoffs that started a turn, and those that a turn had to wait for."""

from bisect import bisect_right
from collections import defaultdict

from hoptrace_analysis.model import Channel, Handoff, Role, Run, Turn


def mark_starting_handoffs(turn: Turn) -> None:
    """If nothing else started a turn, the handoffs that arrived before its first call did."""
    if turn.start_step is None or any(handoff.starts_turn for handoff in turn.inbound):
        return
    first_call_ns = turn.calls[0].step.start if turn.calls else turn.end
    for handoff in turn.inbound:
        handoff.starts_turn = handoff.received_ns <= first_call_ns


def mark_blocked(run: Run) -> None:
    waiting: dict[Turn, list[Handoff]] = defaultdict(list)
    for handoff in run.handoffs:
        target, turn = handoff.target, handoff.turn
        if target is None or turn is None:
            continue
        if target.role is Role.RECEIVE:
            if handoff.sent_ns > target.start:
                handoff.blocked_from_ns = target.start
        elif target.turn is turn and not target.starts_turn:
            waiting[turn].append(handoff)
    if not waiting:
        return
    callees: dict[Turn | None, list[int]] = defaultdict(list)
    for turn in run.turns:
        callees[turn.caller].append(turn.end)
    for turn, handoffs in waiting.items():
        _infer_waits(turn, handoffs, callees[turn if turn.start_step else None])


def _infer_waits(turn: Turn, handoffs: list[Handoff], callee_ends: list[int]) -> None:
    """With no span for the wait, a turn was blocked if the handoff was sent after it went idle."""
    activity_ns = [turn.start, *callee_ends]
    first_reads: dict[str | None, int] = {}
    for step in turn.steps:
        if step.role is Role.STATE_READ:
            first_reads.setdefault(step.label, step.start)
        elif step.role is Role.AGENT:
            activity_ns.append(step.start)
        elif step.role is not Role.PROCESS:
            activity_ns.append(step.end)
        else:
            # So a receipt is not its own last activity.
            activity_ns += [step.end + 1, step.start + 1]
    activity_ns.sort()
    for handoff in handoffs:
        idle_since_ns = activity_ns[max(bisect_right(activity_ns, handoff.received_ns) - 1, 0)]
        if handoff.sent_ns <= idle_since_ns:
            continue
        if handoff.channel is Channel.STATE and handoff.target is not None:
            # A reader may just have been busy, unless it had polled before or read promptly.
            had_polled = first_reads[handoff.target.label] < handoff.sent_ns
            if not had_polled and handoff.wait_ns > handoff.sent_ns - idle_since_ns:
                continue
        handoff.blocked_from_ns = idle_since_ns
