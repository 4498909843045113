"""Lays a run out as swimlanes: a lane for each agent, with overlapping turns in separate rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hoptrace_analysis.model import Role, Run, Step, Turn

_MAX_ROWS = 6
_MAX_TIERS = 8


class Bar(NamedTuple):
    kind: str  # "turn" or "work" for an interval, "send" or "write" for an instant.
    step: Step
    start: int
    end: int
    tier: int = 0  # Its level within the row, if the turn does several things at once.


@dataclass(slots=True)
class Row:
    """One row of a lane. Its turns do not overlap, unless the lane has run out of rows."""

    turns: list[Turn] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    tiers: int = 1


class Lane(NamedTuple):
    agent: str
    rows: list[Row]


def lanes(run: Run) -> list[Lane]:
    """Return a lane for each agent, in order of first turn. `(none)` gets one if it did work."""
    by_agent: dict[str, list[Turn]] = {}
    show_unowned = any(_turn_bars(run, run.unowned)) or not run.turns
    for turn in (run.unowned, *run.turns) if show_unowned else run.turns:
        by_agent.setdefault(turn.agent, []).append(turn)
    return [Lane(agent, _pack_rows(run, turns)) for agent, turns in by_agent.items()]


def _pack_rows(run: Run, turns: list[Turn]) -> list[Row]:
    slots = _assign_slots(((turn.start, turn.end) for turn in turns), _MAX_ROWS)
    rows = [Row() for _ in range(max(slots) + 1)]
    for turn, slot in zip(turns, slots, strict=True):
        row = rows[slot]
        row.turns.append(turn)
        row.bars += _turn_bars(run, turn)
    for row in rows:
        row.tiers = 1 + max((bar.tier for bar in row.bars), default=0)
    return rows


def _turn_bars(run: Run, turn: Turn) -> Iterable[Bar]:
    if turn.start_step is not None:
        yield Bar("turn", turn.start_step, turn.start, turn.end)
    work = [
        step
        for step in turn.steps
        if step.role in (Role.MODEL, Role.TOOL)
        or (step is not turn.start_step and step in run.errors)
        or (not run.turns and step.role is Role.OTHER)
    ]
    work.sort(key=lambda step: (step.start, -step.end))
    tiers = _assign_slots(((step.start, step.end) for step in work), _MAX_TIERS)
    for step, tier in zip(work, tiers, strict=True):
        yield Bar("work", step, step.start, step.end, tier)
    for step in turn.steps:
        if step.role in (Role.SEND, Role.STATE_WRITE):
            yield Bar("send" if step.role is Role.SEND else "write", step, step.end, step.end)


def _assign_slots(intervals: Iterable[tuple[int, int]], max_slots: int) -> list[int]:
    """Assign each interval to the first free slot.

    If all `max_slots` are busy, use the one that becomes free soonest.
    """
    ends: list[int] = []
    slots = []
    for start, end in intervals:
        slot = next((index for index, free_at in enumerate(ends) if free_at <= start), len(ends))
        if slot == max_slots:
            slot = ends.index(min(ends))
        ends[slot : slot + 1] = [max([end, *ends[slot : slot + 1]])]
        slots.append(slot)
    return slots
