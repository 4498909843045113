"""Each turn's own wall time."""

from collections import defaultdict

from hoptrace_analysis.model import Channel, Role, Run, Turn

Interval = tuple[int, int]
_WAITS = (Role.RECEIVE, Role.JOIN)
_NOT_WORK = (Role.RECEIVE, Role.SETTLE, Role.COPY, Role.SCORE, Role.SETUP)


def find_self_time(run: Run) -> None:
    away: dict[Turn, list[Interval]] = defaultdict(list)
    for turn in run.turns:
        away[run.unowned].append((turn.start, turn.end))
        if turn.caller is not None:
            away[turn.caller].append((turn.start, turn.end))
    for handoff in run.handoffs:
        away[run.unowned].append((handoff.sent_ns, handoff.received_ns))
        if handoff.channel is not Channel.MESSAGE:
            continue
        if handoff.turn is not None and handoff.blocked_from_ns is not None:
            away[handoff.turn].append((handoff.blocked_from_ns, handoff.received_ns))
        source, receiver = handoff.source, handoff.turn
        # A request whose send lasts until it is answered is as good as a call.
        if source and receiver and source.role is Role.SEND and receiver.end <= source.end:
            away[source.turn].append((max(receiver.start, source.start), receiver.end))
    for turn in (run.unowned, *run.turns):
        own = []
        for step in turn.steps:
            if step.role in _WAITS and step.message_status is None:
                away[turn].append((step.start, step.end))
            elif step.role not in _NOT_WORK and (
                step.parent is None or step.parent.role is not Role.COPY
            ):
                own.append((step.start, step.end))
        gone = away[turn]
        turn.self_ns = _covered(own + gone) - _covered(gone) if gone else _covered(own)


def _covered(intervals: list[Interval]) -> int:
    total = reached = 0
    for start, end in sorted(intervals):
        if end > reached and end > start:
            total += end - (start if start > reached else reached)
            reached = end
    return total
