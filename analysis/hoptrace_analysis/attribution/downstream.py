"""Downstream cost: the cost of the distinct calls that can follow from each kind of handoff.

Each sender, receiver and channel has one bit. The bits flow forward through the run's events, so
the work grows with the run's length, and not with its square.
"""

from collections import defaultdict
from dataclasses import dataclass

from hoptrace_analysis.model import Call, CostSum, Run, Turn

# The order of a turn's events that have the same time.
_RECEIPT, _CALL, _SEND = range(3)


@dataclass(slots=True, eq=False)
class _Event:
    upstream: int
    successors: "list[_Event]"


def find_downstream_cost(run: Run) -> None:
    if not run.handoffs:
        return
    bits = run.handoff_bits
    for handoff in run.handoffs:
        bit = bits.setdefault(handoff.key, 1 << len(bits))
        # The calls charged to it count even if clock skew makes them unreachable.
        for calls in handoff.charged_calls:
            for call in calls:
                call.upstream |= bit
    events, call_events = _event_graph(run)
    _propagate(events)
    costs: dict[int, CostSum] = defaultdict(CostSum)
    for call, event in call_events:
        call.upstream |= event.upstream
        costs[call.upstream].add(call)
    for key, bit in bits.items():
        total = CostSum()
        for upstream, cost in costs.items():
            if upstream & bit:
                total.add_share(cost, 1)
        run.downstream_usd[key] = total.usd


def _event_graph(run: Run) -> tuple[list[_Event], list[tuple[Call, _Event]]]:
    """Return all events by time, and the calls'. Each leads to its turn's next, or to a receipt."""
    timed: list[tuple[int, int, int, _Event, Turn]] = []

    def add(turn: Turn, at_ns: int, kind: int, upstream: int = 0) -> _Event:
        timed.append((at_ns, kind, len(timed), event := _Event(upstream, []), turn))
        return event

    call_events = [(call, add(call.step.turn, call.step.start, _CALL)) for call in run.calls]
    for handoff in run.handoffs:
        if (turn := handoff.turn) is not None:
            is_first = handoff.starts_turn and handoff.received_ns <= turn.start
            at_ns = 0 if is_first else handoff.received_ns
            receipt = add(turn, at_ns, _RECEIPT, run.handoff_bits[handoff.key])
            if handoff.source is not None:
                add(handoff.source.turn, handoff.sent_ns, _SEND).successors.append(receipt)
    for turn in run.turns:
        if turn.continues is not None:
            add(turn.continues, turn.start, _SEND).successors.append(add(turn, -1, _RECEIPT))
    timed.sort()
    latest: dict[Turn, _Event] = {}
    for _, _, _, event, turn in timed:
        if turn in latest:
            latest[turn].successors.append(event)
        latest[turn] = event
    return [each[3] for each in timed], call_events


def _propagate(events: list[_Event]) -> None:
    """Give each event the bits of all that lead to it. It is visited again only if it gains one."""
    waiting = events[::-1]
    while waiting:
        event = waiting.pop()
        for successor in event.successors:
            if event.upstream & ~successor.upstream:
                successor.upstream |= event.upstream
                waiting.append(successor)
