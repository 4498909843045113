"""How a run went: where each error began, which of them failed it, and its status."""

from collections import defaultdict

from hoptrace_analysis.model import Bill, Finding, Repair, Role, Run, Step, Turn

_RECEIPTS = (Role.RECEIVE, Role.PROCESS)


def judge(run: Run) -> None:
    failed = [step for step in run.steps if step.error is not None and step.role is not Role.SCORE]
    if failed:
        _find_errors(run, failed)
    if gaps := [repair for repair in run.repairs if repair.means_incomplete]:
        more = f" (and {len(gaps) - 1} more)" if len(gaps) > 1 else ""
        step = gaps[0].step
        summary = f"{step.span.name} {gaps[0].note}{more}"
        if working := _still_working(gaps):
            step = working[-1]
            names = ", ".join(dict.fromkeys(each.turn.agent for each in working))
            summary = f"still working when the trace ends: {names}"
        run.findings.append(Finding("incomplete_trace", step, step, summary, None))
    run.findings.sort(key=lambda finding: (not finding.fails_run, finding.step.end))
    if any(finding.fails_run for finding in run.findings):
        run.status = "error"
    elif gaps:
        run.status = "incomplete"
    elif _is_paused(run):
        run.status = "paused"


def _still_working(gaps: list[Repair]) -> list[Step]:
    unfinished = (gap.step for gap in gaps if gap.kind == "unfinished")
    return sorted((s for s in unfinished if s.role is Role.AGENT), key=lambda step: step.start)


def _is_paused(run: Run) -> bool:
    paused_at = max((step.end for step in run.steps if step.is_paused), default=None)
    return paused_at is not None and all(turn.start < paused_at for turn in run.turns)


def _find_errors(run: Run, failed: list[Step]) -> None:
    origins: dict[Step, Step] = {}
    for step in reversed(failed):  # Children first.
        child = _passed_up_from(step)
        origins[step] = origins.get(child, step) if child else step
        turn = step.turn
        if step is turn.tail or (step.role is Role.AGENT and turn.head):
            turn.failure = step
    retries = _Retries(run)
    fatal = {
        origins[step] for step in failed if _is_unhandled(step) and not retries.made_good(step)
    }
    counted: set[Turn] = set()
    for origin in sorted(set(origins.values()), key=lambda step: (step.end, step.ref)):
        if origin.role is Role.COPY and (origin.parent is None or origin.parent.error is None):
            continue
        turn = origin.turn
        turn.errors += 1
        wasted = Bill()
        if turn.failure is not None and origins[turn.failure] is origin and turn not in counted:
            counted.add(turn)
            for call in turn.calls:
                wasted.add(call)
        where = "" if origin.role is Role.AGENT else f" (in {origin.span.name})"
        summary = f"{origin.error}{where}"
        run.findings.append(Finding("error", origin, origin, summary, wasted.usd, origin in fatal))


def _passed_up_from(step: Step) -> Step | None:
    """The child whose failure this one repeats or wraps, if any."""
    children = [child for child in step.children if child.role is not Role.SCORE]
    failed = [child for child in children if child.error is not None]
    if same := [child for child in failed if child.error == step.error]:
        return max(same, key=lambda child: child.end)
    last = max(failed, key=lambda child: child.end, default=None)
    went_on = last is not None and any(c.start >= last.end and c is not last for c in children)
    return None if went_on or (last and last.is_detached) else last


def _is_unhandled(step: Step) -> bool:
    """Whether no agent stood above the failure to deal with it."""
    if step.role is Role.COPY:
        return False
    if step.parent is None:
        # The missing parent of a mere call may well have retried it.
        return step.span.parent_span_id is None or step.role not in (Role.MODEL, Role.TOOL)
    if step.role is Role.SETTLE:
        return True
    if step.role is Role.PROCESS:
        return step.turn.caller is None
    return step is step.turn.failure and step.turn.caller is None


class _Retries:
    """Whether failed work was later done again, with success."""

    def __init__(self, run: Run) -> None:
        self._turns: dict[object, int] = defaultdict(int)
        self._messages: dict[object, int] = defaultdict(int)
        for turn in run.turns:
            if turn.failure is None:
                self._turns[_task(turn)] = turn.start
        for step in run.steps:
            if step.role in _RECEIPTS and step.error is None:
                for link in step.links:
                    self._messages[link.ref] = max(self._messages[link.ref], step.start)

    def made_good(self, step: Step) -> bool:
        if step.role in (Role.PROCESS, Role.SETTLE):
            return any(self._messages[link.ref] >= step.end for link in step.links)
        return step is step.turn.failure and self._turns[_task(step.turn)] >= step.end


def _task(turn: Turn) -> object:
    """What a turn was asked to do, so that the same agent's next job is not taken for a retry."""
    messages = frozenset(
        (handoff.source and handoff.source.input_digest) or handoff.source_ref
        for handoff in turn.inbound
        if handoff.status is not None
    )
    return turn.agent, messages or (turn.head.input_digest if turn.head else None)
