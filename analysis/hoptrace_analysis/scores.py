"""Which scores of a run stand, and what each is of."""

import re
from typing import NamedTuple

from hoptrace_analysis.dialects import shim
from hoptrace_analysis.model import Role, Run, Step

LOW = 0.5
_LOWER_IS_BETTER = re.compile(
    r"toxic|halluc|harm|bias|risk|error|cost|latency|refus", re.IGNORECASE
)


class Score(NamedTuple):
    step: Step  # The score's own.
    agent: str | None  # None if it is of the whole run.
    judged: Step | None


def standing(run: Run) -> list[Score]:
    """A later score replaces one of the same name for the same run, agent or step."""
    given = [step for step in run.steps if step.role is Role.SCORE and step.label is not None]
    if not given:
        return []
    steps = {step.span.span_id: step for step in run.steps}
    latest = {}
    for step in sorted(given, key=lambda step: (step.start, step.ref)):
        # Another's evaluation is of the span that it is attached to.
        span_id = shim.scored_span(step) if step.lane is not None else step.span.parent_span_id
        judged = steps.get(span_id or "")
        agent = judged.turn.agent if judged and judged.turn.head else step.addressee
        latest[step.label, agent, span_id, step.message_id] = Score(step, agent, judged)
    return list(latest.values())


def low_scores(run: Run) -> list[Score]:
    return [
        score
        for score in standing(run)
        if (value := score.step.value) is not None
        and value < LOW
        and not is_lower_better(score.step.label or "")
    ]


def is_lower_better(name: str) -> bool:
    return _LOWER_IS_BETTER.search(name) is not None
