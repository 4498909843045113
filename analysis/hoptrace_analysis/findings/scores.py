"""Which scores of a run stand, and what each is of."""

import re
from typing import NamedTuple

from hoptrace_analysis.dialects import shim
from hoptrace_analysis.model import Role, Run, Step

LOW = 0.5
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Whole words, since `harmless`, `unbiased` and `pharma` are no faults.
_FAULT = re.compile(
    "(toxic|hallucinat|harmful|refus).*|harms?|bias(e[sd])?|risk[sy]?|errors?|costs?|latency"
)
_VIRTUES = {"no", "non", "not", "free", "efficiency", "handling", "recovery"}


class Score(NamedTuple):
    step: Step  # The score's own.
    agent: str | None  # None if it is of the whole run.
    scored_step: Step | None


def current_scores(run: Run) -> list[Score]:
    """A later score replaces one of the same name for the same run, agent or step."""
    given = [step for step in run.steps if step.role is Role.SCORE and step.label is not None]
    if not given:
        return []
    steps = {step.span.span_id: step for step in run.steps}
    latest = {}
    for step in sorted(given, key=lambda step: (step.start, step.ref)):
        # Another's evaluation is of the span that it is attached to.
        span_id = shim.scored_span(step) if step.from_shim else step.span.parent_span_id
        judged = steps.get(span_id or "")
        agent = judged.turn.agent if judged and judged.turn.start_step else step.recipient
        latest[step.label, agent, span_id, step.message_id] = Score(step, agent, judged)
    return list(latest.values())


def low_scores(run: Run) -> list[Score]:
    return [
        score
        for score in current_scores(run)
        if (value := score.step.value) is not None
        and value < LOW
        and not is_lower_better(score.step.label or "")
    ]


def is_lower_better(name: str) -> bool:
    words = {word.lower() for word in _WORD.findall(name)}
    return any(map(_FAULT.fullmatch, words)) and not words & _VIRTUES
