"""Sets a run's status, and finds where each error began and whether it failed the run."""

from collections import defaultdict

from hoptrace_analysis.attribution.grouping import resume_keys
from hoptrace_analysis.model import Role, Run, Step, Turn

_RECEIPTS = (Role.RECEIVE, Role.PROCESS)


def set_outcome(run: Run) -> None:
    failed = [step for step in run.steps if step.error is not None and step.role is not Role.SCORE]
    if failed:
        _find_errors(run, failed)
    if any(run.errors.values()):
        run.status = "error"
    elif any(repair.means_incomplete for repair in run.repairs):
        run.status = "incomplete"
    elif any(step.budget_stop for step in run.steps):
        run.status = "stopped"
    elif _is_paused(run):
        run.status = "paused"


def _is_paused(run: Run) -> bool:
    paused_at = max((step.end for step in run.steps if step.is_paused), default=None)
    return paused_at is not None and all(turn.start < paused_at for turn in run.turns)


def _find_errors(run: Run, failed: list[Step]) -> None:
    origins: dict[Step, Step] = {}
    for step in reversed(failed):  # Children first.
        child = _failed_child(step)
        origins[step] = origins.get(child, step) if child else step
        turn = step.turn
        if step is turn.end_step or (step.role is Role.AGENT and turn.start_step):
            turn.failure = step
    retries = _Retries(run)
    last_starts = {turn.agent: turn.start for turn in run.turns if turn.failure is None}
    fatal = {
        origins[step]
        for step in failed
        if _is_unhandled(step)
        and not (
            retries.succeeded_later(step)
            or _senders_carried_on(step)
            or _was_caught(step, last_starts)
        )
    }
    for turn in run.turns:
        turn.was_retried = turn.failure is not None and retries.succeeded_later(turn.failure)
    for origin in sorted(set(origins.values()), key=lambda step: (step.end, step.ref)):
        if origin.role is not Role.COPY or (origin.parent and origin.parent.error is not None):
            origin.turn.errors += 1
            run.errors[origin] = origin in fatal


def _failed_child(step: Step) -> Step | None:
    """The child whose error this step repeats or wraps, if any."""
    children = [child for child in step.children if child.role is not Role.SCORE]
    failed = [child for child in children if child.error is not None]
    if same := [child for child in failed if child.error == step.error]:
        return max(same, key=lambda child: child.end)
    last = max(failed, key=lambda child: child.end, default=None)
    continued = last is not None and any(c.start >= last.end and c is not last for c in children)
    return None if continued or (last and last.is_detached) else last


def _is_unhandled(step: Step) -> bool:
    """Whether there was no agent above the failure that could handle it."""
    if step.role in (Role.COPY, Role.RUNTIME):
        return False
    if step.parent is None:
        # If a call's parent span is missing, that parent may have retried the call.
        is_root = step.span.parent_span_id is None or step.has_untraced_parent
        return is_root or step.role not in (Role.MODEL, Role.TOOL)
    if step.role is Role.SETTLE:
        return True
    if step.role is Role.PROCESS:
        return step.turn.caller is None
    return step is step.turn.failure and step.turn.caller is None


def _was_caught(step: Step, last_starts: dict[str, int]) -> bool:
    """Whether code outside any agent caught the error, then ran another agent that succeeded."""
    parent = step.parent
    if parent is None or step.thread is None or parent.thread != step.thread or step.is_detached:
        return False
    if parent.role is not Role.OTHER or parent.error is not None:
        return False
    return any(
        agent != step.turn.agent and start_ns >= step.end for agent, start_ns in last_starts.items()
    )


def _senders_carried_on(step: Step) -> bool:
    """Whether every agent that sent this turn work kept working after it failed, and succeeded."""
    if step.role is Role.SETTLE:
        return False
    senders = {h.source.turn for h in step.turn.inbound if h.status and h.source}
    return bool(senders) and all(
        sender.start_step is not None
        and sender.failure is None
        and any(c.step.start >= step.turn.end and c.step.error is None for c in sender.calls)
        for sender in senders
    )


class _Retries:
    """Looks up whether failed work was retried successfully."""

    def __init__(self, run: Run) -> None:
        self._turns: dict[object, int] = defaultdict(int)
        self._messages: dict[object, int] = defaultdict(int)
        # When the run's graph was last resumed from a checkpoint.
        roots = (trace.roots[0] for trace in run.traces if resume_keys(trace))
        self._resumed_at = max((root.start for root in roots), default=0)
        for turn in run.turns:
            if turn.failure is None:
                self._turns[_task_key(turn)] = turn.start
        for step in run.steps:
            if step.role in _RECEIPTS and step.error is None:
                for link in step.links:
                    self._messages[link.ref] = max(self._messages[link.ref], step.start)

    def succeeded_later(self, step: Step) -> bool:
        if step.role in (Role.PROCESS, Role.SETTLE):
            return any(self._messages[link.ref] >= step.end for link in step.links)
        if step.parent is None and step.turn.start_step is None:
            return self._resumed_at >= step.end
        return step is step.turn.failure and self._turns[_task_key(step.turn)] >= step.end


def _task_key(turn: Turn) -> object:
    """Identifies a turn's task, so that the same agent's next task is not mistaken for a retry."""
    messages = frozenset(
        (handoff.source and handoff.source.input_digest) or handoff.source_ref
        for handoff in turn.inbound
        if handoff.status is not None
    )
    return turn.agent, messages or (
        turn.start_step and (turn.start_step.task or turn.start_step.input_digest)
    )
