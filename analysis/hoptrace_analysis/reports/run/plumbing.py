"""Tells a run's plumbing from its work, by what each span holds and not by its name."""

from hoptrace_analysis.content import payloads
from hoptrace_analysis.content.events import events_of
from hoptrace_analysis.findings.scores import current_scores
from hoptrace_analysis.model import Role, Run, Step
from hoptrace_analysis.model.span import EXPIRED, LOG_SCOPE

# A span that takes this long by itself, or this share of the run, explains where time went.
_SLOW_NS = 100_000_000
_SLOW_SHARE = 0.1
_INTERNAL = (Role.RUNTIME, Role.SETUP, Role.COPY, Role.SCORE)


def withdrawn_scores(run: Run) -> set[Step]:
    """The steps that record a score which was later replaced or removed, or record its removal."""
    current = {score.step for score in current_scores(run)}
    return {
        step
        for step in run.steps
        if step.role is Role.SCORE and step not in current and not _is_log_record(step)
    }


def plumbing(run: Run) -> set[Step]:
    """The steps that add nothing to an account of the run.

    They are a runtime's own messages, set-up, second reports of a model call, log records, and
    spans that only wrap others or pass a value on. A step that failed, has a cost or is named by a
    finding is never one of them.
    """
    notable = {call.step for call in run.calls}
    notable.update(result.step for turn in run.turns for result in turn.results)
    notable.update(step for finding in run.findings for step in (finding.step, finding.cause))
    slow_ns = min(_SLOW_NS, max(_SLOW_SHARE * (run.end - run.start), 1))
    found = (step for step in run.steps if step not in notable and _is_plumbing(step, slow_ns))
    return {step for step in found if not any(events_of(step))}


def _is_plumbing(step: Step, slow_ns: float) -> bool:
    if step.starts_turn or step.error or step.is_paused:
        return False
    if step.role is not Role.OTHER:
        return step.role in _INTERNAL and (step.role is not Role.SCORE or _is_log_record(step))
    if step.parent is None or step.from_shim:
        return False
    if step.parent.role in (Role.MODEL, Role.COPY):
        return True  # Such as the call's HTTP request.
    return _own_ns(step) < slow_ns and (bool(step.children) or not _has_own_output(step))


def _is_log_record(step: Step) -> bool:
    return step.span.scope == LOG_SCOPE and step.label is None


def _has_own_output(step: Step) -> bool:
    if EXPIRED in step.span.attributes:
        return True  # It may have had one.
    output = payloads.output_of(step).identity
    return output is not None and output != payloads.input_of(step).identity


def _own_ns(step: Step) -> int:
    """The time for which none of its children ran."""
    own, reached = 0, step.start
    for start, end in sorted((child.start, child.end) for child in step.children):
        own += max(min(start, step.end) - reached, 0)
        reached = max(reached, end)
    return own + max(step.end - reached, 0)
