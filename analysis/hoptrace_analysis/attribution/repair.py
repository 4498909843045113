"""Builds a tree from each trace's steps, however broken they are, and records each repair."""

from hoptrace_analysis.attribution.placement import place_steps
from hoptrace_analysis.model import Repair, Role, Step, Trace

_YEAR_1971_NS = 365 * 86_400 * 10**9


def repair_trace(trace_id: str, steps: list[Step]) -> Trace:
    repairs: list[Repair] = []
    unfinished = _fix_times(steps, repairs)
    steps.sort(key=_start_order)
    # So that the order of arrival does not matter.
    repairs.sort(key=lambda each: _start_order(each.step))
    roots = _link_parents(steps, repairs)
    ordered = _depth_first(roots)
    if len(ordered) < len(steps):
        _break_cycles(steps, ordered, roots, repairs)
        roots.sort(key=_start_order)
        ordered = _depth_first(roots)
    if unfinished:
        _extend_unfinished(ordered, unfinished, repairs)
    if place_steps(ordered):
        ordered = _depth_first(roots)
    return Trace(trace_id, ordered, roots, repairs)


def _start_order(step: Step) -> tuple[int, int, str]:
    return step.start, -step.end, step.span.span_id


def _fix_times(steps: list[Step], repairs: list[Repair]) -> set[Step]:
    """Fix missing and reversed times. Return the steps that have not ended."""
    unfinished = set()
    # A start of zero means missing, unless the whole trace is timed from zero.
    times = (time for step in steps if (time := step.start or step.end) > _YEAR_1971_NS)
    earliest = min(times, default=0)
    for step in steps:
        if not step.start and earliest:
            step.start = step.end = step.end or earliest
            repairs.append(Repair("no_start", step, "has no start time; it is given no duration"))
        elif not step.end and step.start:
            step.end = step.start
            unfinished.add(step)
        elif step.end < step.start:
            step.end = step.start
            repairs.append(
                Repair("ends_early", step, "ends before it starts; it is given no duration")
            )
    return unfinished


def _link_parents(steps: list[Step], repairs: list[Repair]) -> list[Step]:
    by_id = {step.span.span_id: step for step in steps}
    roots = []
    for step in steps:
        parent_id = step.span.parent_span_id
        step.parent = by_id.get(parent_id) if parent_id else None
        if step.parent is not None:
            step.parent.children.append(step)
            continue
        roots.append(step)
        if parent_id and step.role is not Role.SCORE and not step.has_untraced_parent:
            note = f"has a missing parent ({parent_id}); it is treated as a root"
            repairs.append(Repair("missing_parent", step, note))
    # A score may come from a machine whose clock is behind.
    return sorted(roots, key=lambda step: step.role is Role.SCORE)


def _depth_first(roots: list[Step]) -> list[Step]:
    ordered = []
    stack = roots[::-1]
    while stack:
        step = stack.pop()
        ordered.append(step)
        if step.children:
            stack += step.children[::-1]
    return ordered


def _break_cycles(
    steps: list[Step], reached: list[Step], roots: list[Step], repairs: list[Repair]
) -> None:
    """Steps that no root reaches are in or under a cycle. Make its earliest step a root."""
    seen = set(reached)
    for step in steps:
        if step in seen:
            continue
        path: dict[Step, int] = {}
        while step not in path:
            path[step] = len(path)
            step = step.parent or step
        root = min(list(path)[path[step] :], key=_start_order)
        if root.parent is not None:
            root.parent.children.remove(root)
        root.parent = None
        roots.append(root)
        seen.update(_depth_first([root]))
        repairs.append(Repair("cycle", root, "is in a cycle of parents; it is treated as a root"))


def _extend_unfinished(ordered: list[Step], unfinished: set[Step], repairs: list[Repair]) -> None:
    last_seen: dict[Step, int] = {}
    for step in reversed(ordered):
        seen = max([step.end, *(last_seen[c] for c in step.children if c.role is not Role.SCORE)])
        last_seen[step] = seen
        if step in unfinished:
            step.end = seen
            note = "started but has not ended; it is timed to the end of its last descendant"
            repairs.append(Repair("unfinished", step, note))
