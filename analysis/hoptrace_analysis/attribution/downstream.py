"""The cost of the distinct calls that each kind of handoff can have led to.

A set of calls is an integer, with a bit for each call in order of time. Unions are then cheap, and
a set is mostly a few runs of bits, each of which is summed by one subtraction.
"""

from collections import defaultdict
from itertools import pairwise

from hoptrace_analysis.model import Call, Channel, Handoff, Run, Turn

# At one instant, a turn receives before it calls, and calls before it sends.
_RECEIPT, _CALL, _SEND = range(3)


def find_downstream_cost(run: Run) -> None:
    if not run.handoffs:
        return
    receipts, bits, successors = _graph(run)
    reach = _reach(bits, successors)
    masks: dict[tuple[str, str, Channel], int] = defaultdict(int)
    bit_of: dict[Call, int] = {}
    running = [0.0]
    priced = unpriced = 0
    for index, call in enumerate(run.calls):
        bit_of[call] = index
        running.append(running[-1] + (call.cost_usd or 0.0))
        if call.cost_usd is not None:
            priced |= 1 << index
        elif call.is_unpriced:
            unpriced |= 1 << index
    for handoff in run.handoffs:
        mask = reach[receipts[handoff]] if handoff in receipts else 0
        # Its own calls count even where skewed clocks put them out of its reach.
        for calls in handoff.charged_calls:
            for call in calls:
                mask |= 1 << bit_of[call]
        masks[handoff.key] |= mask
    for row, mask in masks.items():
        is_unknown = mask & unpriced and not mask & priced
        run.downstream_usd[row] = None if is_unknown else _total(mask, running)


def _graph(run: Run) -> tuple[dict[Handoff, int], list[int | None], list[list[int]]]:
    """A node for each event of a turn. It leads to the turn's next, and a send to its receipt."""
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


def _reach(bits: list[int | None], successors: list[list[int]]) -> list[int]:
    """Depth first, with a stack. A cycle, which only skewed clocks make, is cut where it closes."""
    reach = [0] * len(bits)
    entered = [False] * len(bits)
    stack = list(range(len(bits)))  # A node's complement stands for leaving it.
    while stack:
        node = stack.pop()
        if node < 0:
            node = ~node
            bit = bits[node]
            mask = 0 if bit is None else 1 << bit
            for successor in successors[node]:
                mask = mask | reach[successor] if mask else reach[successor]
            reach[node] = mask
        elif not entered[node]:
            entered[node] = True
            stack.append(~node)
            stack += successors[node]
    return reach


def _total(mask: int, running: list[float]) -> float:
    digits = f"{mask:b}"[::-1] + "0"
    total, end = 0.0, 0
    while (start := digits.find("1", end)) >= 0:
        end = digits.find("0", start)
        total += running[end] - running[start]
    return total
