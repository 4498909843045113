"""Charges each call to the handoffs that its turn last received before the call."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from operator import itemgetter

from hoptrace_analysis.attribution.handoffs.order import add_entry_handoff
from hoptrace_analysis.model import Call, Channel, CostSum, Handoff, Run, Turn

_BYTES_PER_TOKEN = 4
_DATA_CHANNELS = (Channel.STATE, Channel.VALUE)
_NOT_FROM_AGENT = (Channel.ENTRY, *_DATA_CHANNELS)


@dataclass(slots=True)
class _Interval:
    """Handoffs that arrived with no call between them, and the calls made before the next one."""

    start: int  # When the last of the handoffs arrived.
    handoffs: list[Handoff] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


def charge_handoffs(run: Run) -> None:
    # For each turn, the handoffs that pay for its calls from each time onward.
    payers: dict[Turn, list[tuple[int, list[Handoff]]]] = {}
    groups = count()
    for turn in (run.unowned, *run.turns):
        received = [handoff for handoff in turn.inbound if handoff.channel is not Channel.ENTRY]
        entries = [h for h in turn.inbound if h.channel is Channel.ENTRY]
        paying = entries or _inherited_payers(turn, payers)
        started_by_agent = any(map(_is_start_by_agent, (*paying, *received)))
        history = payers[turn] = [(turn.start, paying)]
        for interval in _intervals(turn, received):
            paying = [
                handoff
                for handoff in interval.handoffs
                if not (started_by_agent and handoff.channel in _DATA_CHANNELS)
            ] or paying
            if interval.calls and not paying:
                paying = [add_entry_handoff(run, turn)]
            history.append((max(interval.start, turn.start), paying))
            _share_cost(interval.calls, paying, group := next(groups))
            _estimate_carry_cost(interval, group)
        if turn.failure is not None:
            for handoff in paying:
                handoff.failed |= handoff.turn is turn
    for handoff in run.handoffs:
        handoff.failed |= handoff.status == "failed"


def _is_start_by_agent(handoff: Handoff) -> bool:
    return handoff.starts_turn and handoff.channel not in _NOT_FROM_AGENT


def _inherited_payers(
    turn: Turn, payers: dict[Turn, list[tuple[int, list[Handoff]]]]
) -> list[Handoff]:
    history = payers.get(turn.continues) if turn.continues else None
    if not history:
        return []
    return history[max(bisect_right(history, turn.start, key=lambda entry: entry[0]) - 1, 0)][1]


def _intervals(turn: Turn, received: list[Handoff]) -> Iterator[_Interval]:
    # The handoff that started the turn pays from the first call, even if clock skew puts that call
    # earlier.
    arrivals = [
        (0 if h.starts_turn and h.received_ns <= turn.start else h.received_ns, h) for h in received
    ]
    arrivals.sort(key=itemgetter(0), reverse=True)
    interval = _Interval(turn.start)
    for call in (*turn.calls, None):
        while arrivals and (call is None or arrivals[-1][0] <= call.step.start):
            at_ns, handoff = arrivals.pop()
            if interval.calls:
                yield interval
                interval = _Interval(at_ns)
            interval.start = at_ns
            interval.handoffs.append(handoff)
        if call is not None:
            interval.calls.append(call)
    yield interval


def _share_cost(calls: list[Call], paying: list[Handoff], group: int) -> None:
    if calls:
        cost = CostSum()
        for call in calls:
            cost.add(call)
            call.group = group
        for handoff in paying:
            handoff.cost.add_share(cost, 1 / len(paying))
            handoff.charged_calls.append(calls)
            handoff.charges.append((group, 1 / len(paying)))


def _estimate_carry_cost(interval: _Interval, group: int) -> None:
    """Estimate the payloads' cost, assuming that each model call had them all in its input."""
    sized = [handoff for handoff in interval.handoffs if handoff.size is not None]
    if not sized:
        return
    total_bytes = sum(handoff.size or 0 for handoff in sized)
    costs, has_models = [], False
    for call in interval.calls:
        if call.request is not None:
            has_models = True
            tokens = total_bytes / _BYTES_PER_TOKEN
            call.carry_share = min(tokens / (call.request.usage.input or 1), 1)
            if call.input_cost_usd is not None:
                costs.append(call.input_cost_usd * call.carry_share)
    for handoff in sized:
        handoff.carry = group, (share := (handoff.size or 0) / (total_bytes or 1))
        if costs or not has_models:
            handoff.carry_usd = sum(costs) * share
