"""Downstream cost: the cost of the distinct calls that can follow from each handoff.

A set of calls is an integer with one bit for each call, in time order. That makes unions cheap. A
set is usually a few unbroken ranges of bits, and each range is summed with one subtraction.
"""

from collections import defaultdict
from itertools import pairwise

from hoptrace_analysis.model import Call, Channel, Handoff, Run, Turn

# The order of a turn's events that have the same time.
_RECEIPT, _CALL, _SEND = range(3)


def find_downstream_cost(run: Run) -> None:
    if not run.handoffs:
        return
    receipts, bits, successors = _event_graph(run)
    reachable = _reachable_calls(bits, successors)
    masks: dict[tuple[str, str, Channel], int] = defaultdict(int)
    bit_of: dict[Call, int] = {}
    cumulative_usd = [0.0]
    priced = unpriced = 0
    for index, call in enumerate(run.calls):
        bit_of[call] = index
        cumulative_usd.append(cumulative_usd[-1] + (call.cost_usd or 0.0))
        if call.cost_usd is not None:
            priced |= 1 << index
        elif call.is_unpriced:
            unpriced |= 1 << index
    for handoff in run.handoffs:
        mask = reachable[receipts[handoff]] if handoff in receipts else 0
        # The calls charged to it count even if clock skew makes them unreachable.
        for calls in handoff.charged_calls:
            for call in calls:
                mask |= 1 << bit_of[call]
        masks[handoff.key] |= mask
    for key, mask in masks.items():
        is_unknown = mask & unpriced and not mask & priced
        run.downstream_usd[key] = None if is_unknown else _total_cost(mask, cumulative_usd)


def _event_graph(run: Run) -> tuple[dict[Handoff, int], list[int | None], list[list[int]]]:
    """One node for each event. Edges go to the turn's next event, and from send to receipt."""
    events: dict[Turn, list[tuple[int, int, int]]] = defaultdict(list)
    bits: list[int | None] = []
    successors: list[list[int]] = []

    def add(turn: Turn, at_ns: int, kind: int, bit: int | None = None) -> int:
        events[turn].append((at_ns, kind, len(bits)))
        bits.append(bit)
        successors.append([])
        return len(bits) - 1

    for index, call in enumerate(run.calls):
        add(call.step.turn, call.step.start, _CALL, index)
    receipts = {}
    for handoff in run.handoffs:
        if (turn := handoff.turn) is not None:
            is_first = handoff.starts_turn and handoff.received_ns <= turn.start
            receipts[handoff] = add(turn, 0 if is_first else handoff.received_ns, _RECEIPT)
            if handoff.source is not None:
                send = add(handoff.source.turn, handoff.sent_ns, _SEND)
                successors[send].append(receipts[handoff])
    for turn in run.turns:
        if turn.continues is not None:
            successors[add(turn.continues, turn.start, _SEND)].append(add(turn, -1, _RECEIPT))
    for timeline in events.values():
        timeline.sort()
        for (_, _, node), (_, _, following) in pairwise(timeline):
            successors[node].append(following)
    return receipts, bits, successors


def _reachable_calls(bits: list[int | None], successors: list[list[int]]) -> list[int]:
    """Iterative depth-first search. A cycle, which only clock skew causes, is broken."""
    reachable = [0] * len(bits)
    entered = [False] * len(bits)
    stack = list(range(len(bits)))  # `~node` on the stack means that the search is leaving it.
    while stack:
        node = stack.pop()
        if node < 0:
            node = ~node
            bit = bits[node]
            mask = 0 if bit is None else 1 << bit
            for successor in successors[node]:
                mask = mask | reachable[successor] if mask else reachable[successor]
            reachable[node] = mask
        elif not entered[node]:
            entered[node] = True
            stack.append(~node)
            stack += successors[node]
    return reachable


def _total_cost(mask: int, cumulative_usd: list[float]) -> float:
    digits = f"{mask:b}"[::-1] + "0"
    total, end = 0.0, 0
    while (start := digits.find("1", end)) >= 0:
        end = digits.find("0", start)
        total += cumulative_usd[end] - cumulative_usd[start]
    return total
