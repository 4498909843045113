"""Which handoffs a turn began with, and which it had to wait for."""

from bisect import bisect_right
from collections import defaultdict

from hoptrace_analysis.model import Channel, Handoff, Role, Run, Turn


def mark_starting_handoffs(turn: Turn) -> None:
    """A turn that nothing else started, and that takes work before doing any, began with that."""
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
    """With no span for the wait, the sign is that it was sent after the turn had fallen quiet."""
    marks = [turn.start, *callee_ends]
    first_looks: dict[str | None, int] = {}
    for step in turn.steps:
        if step.role is Role.STATE_READ:
            first_looks.setdefault(step.label, step.start)
        elif step.role is Role.AGENT:
            marks.append(step.start)
        elif step.role is not Role.PROCESS:
            marks.append(step.end)
        else:
            marks += [step.end + 1, step.start + 1]  # So that no receipt marks its own wait.
    marks.sort()
    for handoff in handoffs:
        quiet_ns = marks[max(bisect_right(marks, handoff.received_ns) - 1, 0)]
        if handoff.sent_ns <= quiet_ns:
            continue
        if handoff.channel is Channel.STATE and handoff.target is not None:
            # A reader may just have been busy, unless it had looked before or read promptly.
            had_looked = first_looks[handoff.target.label] < handoff.sent_ns
            if not had_looked and handoff.wait_ns > handoff.sent_ns - quiet_ns:
                continue
        handoff.blocked_from_ns = quiet_ns
