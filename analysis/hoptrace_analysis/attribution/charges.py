"""Charges each call to the handoffs that its turn last received before it."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from hoptrace_analysis.attribution.handoffs.order import add_entry_handoff
from hoptrace_analysis.model import Call, Channel, CostSum, Handoff, Run, Turn

_BYTES_PER_TOKEN = 4
_DATA = (Channel.STATE, Channel.VALUE)


@dataclass(slots=True)
class _Stretch:
    """Handoffs received with no call between them, and the calls made before the next came."""

    start: int  # When the last of the handoffs came.
    handoffs: list[Handoff] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


def charge_handoffs(run: Run) -> None:
    # For each turn, who pays from when on.
    payers: dict[Turn, list[tuple[int, list[Handoff]]]] = {}
    for turn in (run.unowned, *run.turns):
        received = [handoff for handoff in turn.inbound if handoff.channel is not Channel.ENTRY]
        paying = [h for h in turn.inbound if h.channel is Channel.ENTRY] or _inherited(turn, payers)
        started_by_agent = any(_is_agents_start(handoff) for handoff in (*paying, *received))
        history = payers[turn] = [(turn.start, paying)]
        for stretch in _stretches(turn, received):
            paying = [
                handoff
                for handoff in stretch.handoffs
                if not (started_by_agent and handoff.channel in _DATA)
            ] or paying
            if stretch.calls and not paying:
                paying = [add_entry_handoff(run, turn)]
            history.append((max(stretch.start, turn.start), paying))
            _split(stretch.calls, paying)
            _estimate_carry(stretch)
        if turn.failure is not None:
            for handoff in paying:
                handoff.failed |= handoff.turn is turn
    for handoff in run.handoffs:
        handoff.failed |= handoff.status == "failed"


def _is_agents_start(handoff: Handoff) -> bool:
    return handoff.starts_turn and handoff.channel not in (Channel.ENTRY, *_DATA)


def _inherited(turn: Turn, payers: dict[Turn, list[tuple[int, list[Handoff]]]]) -> list[Handoff]:
    history = payers.get(turn.continues) if turn.continues else None
    if not history:
        return []
    return history[max(bisect_right(history, turn.start, key=lambda entry: entry[0]) - 1, 0)][1]


def _stretches(turn: Turn, received: list[Handoff]) -> Iterator[_Stretch]:
    # What started the turn pays from its first call on, even if a clock puts that call earlier.
    arrivals = [
        (0 if h.starts_turn and h.received_ns <= turn.start else h.received_ns, h) for h in received
    ]
    arrivals.sort(key=lambda arrival: arrival[0], reverse=True)
    stretch = _Stretch(turn.start)
    for call in (*turn.calls, None):
        while arrivals and (call is None or arrivals[-1][0] <= call.step.start):
            at_ns, handoff = arrivals.pop()
            if stretch.calls:
                yield stretch
                stretch = _Stretch(at_ns)
            stretch.start = at_ns
            stretch.handoffs.append(handoff)
        if call is not None:
            stretch.calls.append(call)
    yield stretch


def _split(calls: list[Call], paying: list[Handoff]) -> None:
    if calls:
        bill = CostSum()
        for call in calls:
            bill.add(call)
        for handoff in paying:
            handoff.cost.add_share(bill, 1 / len(paying))
            handoff.charged_calls.append(calls)


def _estimate_carry(stretch: _Stretch) -> None:
    """Suppose that each model call of the stretch had the payloads in its input, whole."""
    sized = [handoff for handoff in stretch.handoffs if handoff.size is not None]
    if not sized:
        return
    total_bytes = sum(handoff.size or 0 for handoff in sized)
    models = [call for call in stretch.calls if call.request is not None]
    costs = [
        call.input_cost_usd
        * min(total_bytes / _BYTES_PER_TOKEN / (call.request.usage.input or 1), 1)
        for call in models
        if call.request is not None and call.input_cost_usd is not None
    ]
    if costs or not models:
        for handoff in sized:
            handoff.carry_usd = sum(costs) * (handoff.size or 0) / (total_bytes or 1)
