"""Makes a tree of each trace's steps, whatever is wrong with them, and says what was."""

from hoptrace_analysis.model import Repair, Role, Step, Trace

_YEAR_1971_NS = 365 * 86_400 * 10**9


def repair_trace(trace_id: str, steps: list[Step]) -> Trace:
    repairs: list[Repair] = []
    unfinished = _mend_times(steps, repairs)
    steps.sort(key=_order)
    repairs.sort(key=lambda each: _order(each.step))  # Not in the order of arrival.
    tops = _join_parents(steps, repairs)
    ordered = _walk(tops)
    if len(ordered) < len(steps):
        _break_cycles(steps, ordered, tops, repairs)
        tops.sort(key=_order)
        ordered = _walk(tops)
    if unfinished:
        _extend_unfinished(ordered, unfinished, repairs)
    return Trace(trace_id, ordered, tops, repairs)


def _order(step: Step) -> tuple[int, int, str]:
    return step.start, -step.end, step.span.span_id


def _mend_times(steps: list[Step], repairs: list[Repair]) -> set[Step]:
    """Returns the steps that have not ended."""
    unfinished = set()
    # A start of zero is missing, unless the whole trace is timed from zero.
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


def _join_parents(steps: list[Step], repairs: list[Repair]) -> list[Step]:
    by_id = {step.span.span_id: step for step in steps}
    tops = []
    for step in steps:
        parent_id = step.span.parent_span_id
        step.parent = by_id.get(parent_id) if parent_id else None
        if step.parent is not None:
            step.parent.children.append(step)
            continue
        tops.append(step)
        if parent_id and step.role is not Role.SCORE:
            note = f"has a missing parent ({parent_id}); it is treated as a root"
            repairs.append(Repair("missing_parent", step, note))
    # A score may come from a machine whose clock is behind.
    return sorted(tops, key=lambda step: step.role is Role.SCORE)


def _walk(tops: list[Step]) -> list[Step]:
    ordered = []
    stack = tops[::-1]
    while stack:
        step = stack.pop()
        ordered.append(step)
        if step.children:
            stack += step.children[::-1]
    return ordered


def _break_cycles(
    steps: list[Step], reached: list[Step], tops: list[Step], repairs: list[Repair]
) -> None:
    """Whatever no root reaches hangs from a cycle. Its earliest step becomes a root."""
    seen = set(reached)
    for step in steps:
        if step in seen:
            continue
        trail: dict[Step, int] = {}
        while step not in trail:
            trail[step] = len(trail)
            step = step.parent or step
        root = min(list(trail)[trail[step] :], key=_order)
        if root.parent is not None:
            root.parent.children.remove(root)
        root.parent = None
        tops.append(root)
        seen.update(_walk([root]))
        repairs.append(Repair("cycle", root, "is in a cycle of parents; it is treated as a root"))


def _extend_unfinished(ordered: list[Step], unfinished: set[Step], repairs: list[Repair]) -> None:
    last_seen: dict[Step, int] = {}
    for step in reversed(ordered):
        seen = max([step.end, *(last_seen[c] for c in step.children if c.role is not Role.SCORE)])
        last_seen[step] = seen
        if step in unfinished:
            step.end = seen
            note = "started but has not ended; it is timed to the last span beneath it"
            repairs.append(Repair("unfinished", step, note))
