"""Handoffs for turns with no recorded input: from the turns before them, or from the entry."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise

from hoptrace_analysis.attribution.handoffs.build import add_handoff, add_starting_handoff
from hoptrace_analysis.model import ENTRY, Channel, Handoff, Run, Step, Turn

_MAX_PREDECESSORS = 32


def find_order(run: Run) -> None:
    if all(turn.inbound for turn in run.turns[1:]):
        return
    for turn, predecessors in (*_predecessors_by_stage(run), *_predecessors_by_time(run)):
        if turn.inbound or turn.continues is not None or not predecessors:
            continue
        others = [each for each in predecessors if each.agent != turn.agent]
        if not others:
            turn.continues = predecessors[-1]
        for other in others[-_MAX_PREDECESSORS:]:
            if other.end_step is not None:
                add_starting_handoff(run, Channel.ORDER, other.end_step, turn, other.end)


def _predecessors_by_stage(run: Run) -> Iterator[tuple[Turn, list[Turn]]]:
    """In a graph, each turn follows the turns of the previous stage."""
    graphs: dict[Step | None, dict[int, list[Turn]]] = defaultdict(lambda: defaultdict(list))
    for turn in run.turns:
        if turn.start_step is not None and turn.start_step.stage is not None:
            graphs[turn.start_step.parent][turn.start_step.stage].append(turn)
    for stages in graphs.values():
        in_order = [stages[stage] for stage in sorted(stages)]
        for predecessors, turns in pairwise(in_order):
            yield from ((turn, predecessors) for turn in turns)


def _predecessors_by_time(run: Run) -> Iterator[tuple[Turn, list[Turn]]]:
    """A turn follows those that ended before it began, with no complete turn in between."""
    turns = [turn for turn in run.turns if turn.caller is None]
    ended = sorted(turns, key=lambda turn: turn.end)
    ends = [turn.end for turn in ended]
    position = {turn: index for index, turn in enumerate(ended)}
    latest_starts = list(accumulate((turn.start for turn in ended), max))
    for turn in turns:
        count = min(bisect_right(ends, turn.start), position[turn])
        if turn.inbound or not count:
            continue
        first = min(bisect_right(ends, latest_starts[count - 1]), count - 1)
        predecessors = ended[max(first, count - _MAX_PREDECESSORS) : count]
        thread = turn.start_step.thread if turn.start_step else None
        # When several threads work in parallel, a turn follows its own thread.
        same_thread = [
            each
            for each in predecessors
            if thread and each.start_step and each.start_step.thread == thread
        ]
        yield turn, same_thread or predecessors


def find_entries(run: Run) -> None:
    for turn in run.turns:
        if turn.continues is None and not any(handoff.starts_turn for handoff in turn.inbound):
            add_entry_handoff(run, turn)


def add_entry_handoff(run: Run, turn: Turn) -> Handoff:
    start_step = turn.start_step
    entry = Handoff(Channel.ENTRY, ENTRY, turn.agent, turn, start_step, turn.start, turn.start)
    entry.starts_turn = True
    entry.size = start_step.input_size if start_step else None
    add_handoff(run, entry)
    return entry
