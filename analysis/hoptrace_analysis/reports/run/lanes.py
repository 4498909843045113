"""A run as lanes, one for each agent, with what overlaps in rows of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hoptrace_analysis.model import Role, Run, Step, Turn

_MOST_ROWS = 6
_MOST_TIERS = 8


class Bar(NamedTuple):
    kind: str  # "turn", "work", or for a moment, "send" or "write".
    step: Step
    start: int
    end: int
    tier: int = 0  # Where a turn does several things at once.


@dataclass(slots=True)
class Row:
    """Turns that follow one another."""

    turns: list[Turn] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    tiers: int = 1


class Lane(NamedTuple):
    agent: str
    rows: list[Row]


def lanes(run: Run) -> list[Lane]:
    """In the order in which the agents began. `(none)` has one only if it did something."""
    by_agent: dict[str, list[Turn]] = {}
    is_nobody_busy = any(_marks(run, run.unowned)) or not run.turns
    for turn in (run.unowned, *run.turns) if is_nobody_busy else run.turns:
        by_agent.setdefault(turn.agent, []).append(turn)
    return [Lane(agent, _rows(run, turns)) for agent, turns in by_agent.items()]


def _rows(run: Run, turns: list[Turn]) -> list[Row]:
    places = _packed(((turn.start, turn.end) for turn in turns), _MOST_ROWS)
    rows = [Row() for _ in range(max(places) + 1)]
    for turn, place in zip(turns, places, strict=True):
        row = rows[place]
        row.turns.append(turn)
        row.bars += _marks(run, turn)
    for row in rows:
        row.tiers = 1 + max((mark.tier for mark in row.bars), default=0)
    return rows


def _marks(run: Run, turn: Turn) -> Iterable[Bar]:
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
    tiers = _packed(((step.start, step.end) for step in work), _MOST_TIERS)
    for step, tier in zip(work, tiers, strict=True):
        yield Bar("work", step, step.start, step.end, tier)
    for step in turn.steps:
        if step.role in (Role.SEND, Role.STATE_WRITE):
            yield Bar("send" if step.role is Role.SEND else "write", step, step.end, step.end)


def _packed(stretches: Iterable[tuple[int, int]], most: int) -> list[int]:
    """The first place that is free for each, or if none is, the one that is free soonest."""
    ends: list[int] = []
    places = []
    for start, end in stretches:
        place = next((n for n, free in enumerate(ends) if free <= start), len(ends))
        if place == most:
            place = ends.index(min(ends))
        ends[place : place + 1] = [max([end, *ends[place : place + 1]])]
        places.append(place)
    return places
