"""Puts together a call or a turn whose usage or error an emitter has written on another span."""

from collections.abc import Callable

from hoptrace._pricing.usage import merge
from hoptrace_analysis.dialects.agent_names import UNNAMED
from hoptrace_analysis.model import Placement, Role, Source, Step

_MAX_DEPTH = 32


def join_parts(steps: list[Step], placed: list[Step]) -> None:
    for step in placed:
        if step.placement is Placement.PART_OF_CALL:
            _join_attempt(step)
        elif step.placement is Placement.PART_OF_TOOL and step.error is not None:
            _fail_tool(step)
    _fail_retried([step for step in placed if step.placement is Placement.ATTEMPT])
    if any(step.source and step.error and step.role is Role.MODEL for step in steps):
        _fail_unanswered_turns(steps)
    if totals := [step for step in placed if step.placement is Placement.TOTAL_OF_TURN]:
        turns = [step for step in steps if step.role is Role.AGENT and step.placement is None]
        for total in totals:
            _join_turn(total, turns)


def _enclosing(step: Step, is_wanted: Callable[[Step], bool]) -> Step | None:
    """The wanted ancestor, unless another agent, tool or call comes first."""
    ancestor = step.parent
    for _ in range(_MAX_DEPTH):
        if ancestor is None or is_wanted(ancestor):
            return ancestor
        if ancestor.role is not Role.OTHER:
            break
        ancestor = ancestor.parent
    return None


def _join_attempt(part: Step) -> None:
    attempt = _enclosing(part, lambda step: step.placement is Placement.ATTEMPT)
    if attempt is None or attempt.request is None:
        return
    if part.request is None:
        attempt.error, part.error = attempt.error or part.error, None
        return
    attempt.request = merge([part.request, attempt.request])
    # The attempt's span stays open while the tools that the model asked for run.
    attempt.end = max(attempt.start, min(attempt.end, part.end))
    part.role, part.request = Role.OTHER, None


def _fail_tool(part: Step) -> None:
    if tool := _enclosing(part, lambda step: step.role is Role.TOOL):
        tool.error = part.error
        if part.role is not Role.AGENT:
            part.error = None


def _fail_retried(attempts: list[Step]) -> None:
    last = {attempt.span.parent_span_id: attempt for attempt in attempts}
    for attempt in attempts:
        is_answered = attempt.request is not None and attempt.request.usage.is_reported
        if not is_answered and last[attempt.span.parent_span_id] is not attempt:
            attempt.error = attempt.error or "the request got no answer, and was sent again"


def _fail_unanswered_turns(steps: list[Step]) -> None:
    """A turn whose last model call failed has failed, though a program's span may not say so."""
    calls = sorted((s for s in steps if s.role is Role.MODEL), key=lambda step: step.start)
    last_calls = {_enclosing(call, lambda step: step.role is Role.AGENT): call for call in calls}
    for turn, call in last_calls.items():
        if turn and turn.source is Source.TELEMETRY and call.error and not turn.error:
            step = call
            while step is not turn and step.parent is not None:
                step = step.parent
                step.error = step.error or call.error


def _join_turn(total: Step, turns: list[Step]) -> None:
    """Move the counts to the turn. If it has no span, the total's own span stands for it."""
    candidates = [
        turn
        for turn in turns
        if turn.start <= total.end
        and (turn.agent == total.agent or UNNAMED in (turn.agent, total.agent))
    ]
    if not candidates:
        return
    turn = max(candidates, key=lambda each: (each.fallback_role is None, each.start))
    if turn.agent == UNNAMED:
        turn.agent = total.agent
    if turn.counts and total.counts:
        turn.counts.usage = turn.counts.usage.plus(total.counts.usage)
    turn.counts = turn.counts or total.counts
    total.role, total.agent, total.counts = Role.SETUP, None, None
