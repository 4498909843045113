"""Self time: a turn's wall time, minus the agents that it called and its waits for messages."""

from collections import defaultdict

from hoptrace_analysis.model import Channel, Role, Run, Turn

Interval = tuple[int, int]
_WAITS = (Role.RECEIVE, Role.JOIN)
_NOT_WORK = (Role.RECEIVE, Role.SETTLE, Role.COPY, Role.SCORE, Role.SETUP)


def find_self_time(run: Run) -> None:
    excluded: dict[Turn, list[Interval]] = defaultdict(list)
    for turn in run.turns:
        excluded[run.unowned].append((turn.start, turn.end))
        if turn.caller is not None:
            excluded[turn.caller].append((turn.start, turn.end))
    for handoff in run.handoffs:
        excluded[run.unowned].append((handoff.sent_ns, handoff.received_ns))
        if handoff.channel is not Channel.MESSAGE:
            continue
        if handoff.turn is not None and handoff.blocked_from_ns is not None:
            excluded[handoff.turn].append((handoff.blocked_from_ns, handoff.received_ns))
        source, receiver = handoff.source, handoff.turn
        # A send that stays open until the reply arrives is treated like a call.
        if source and receiver and source.role is Role.SEND and receiver.end <= source.end:
            excluded[source.turn].append((max(receiver.start, source.start), receiver.end))
    for turn in (run.unowned, *run.turns):
        own = []
        for step in turn.steps:
            if step.role in _WAITS and step.message_status is None:
                excluded[turn].append((step.start, step.end))
            elif (
                step.role not in _NOT_WORK
                and step.sender is None
                and (step.parent is None or step.parent.role is not Role.COPY)
            ):
                own.append((step.start, step.end))
        not_own = excluded[turn]
        turn.self_ns = (
            _union_length(own + not_own) - _union_length(not_own) if not_own else _union_length(own)
        )


def _union_length(intervals: list[Interval]) -> int:
    total = covered_until = 0
    for start, end in sorted(intervals):
        if end > covered_until and end > start:
            total += end - (start if start > covered_until else covered_until)
            covered_until = end
    return total
