"""Which of a run's scores are current, what each one rates, and which are low."""

import re
from collections import defaultdict
from typing import NamedTuple

from hoptrace_analysis.dialects import shim
from hoptrace_analysis.model import Role, Run, Step

LOW = 0.5
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Whole words only, because `harmless`, `unbiased` and `pharma` are not negative.
_NEGATIVE_WORD = re.compile(
    "(toxic|hallucinat|harmful|refus).*|harms?|bias(e[sd])?|risk[sy]?|errors?|costs?|latency"
)
_INVERTING_WORDS = {"no", "non", "not", "free", "efficiency", "handling", "recovery"}


class Score(NamedTuple):
    step: Step  # The step that records the score.
    agent: str | None  # None if the score is for the whole run.
    scored_step: Step | None
    earlier: tuple[Step, ...] = ()  # The scores that it replaced, newest first.

    @property
    def comment(self) -> str | None:
        """Its own comment, or else the latest one of a score that it replaced."""
        return next(filter(None, map(shim.score_comment, (self.step, *self.earlier))), None)


def current_scores(run: Run) -> list[Score]:
    """The run's scores. A later one replaces an earlier one with the same name and subject."""
    score_steps = [step for step in run.steps if step.role is Role.SCORE and step.label is not None]
    if not score_steps:
        return []
    removed = set(map(shim.removed_score, score_steps))
    score_steps = [
        step
        for step in score_steps
        if step.span.span_id not in removed and not shim.removed_score(step)
    ]
    steps = {step.span.span_id: step for step in run.steps}
    histories: dict[tuple[str | None, ...], list[Score]] = defaultdict(list)
    for step in sorted(score_steps, key=lambda step: (step.start, step.ref)):
        # Another emitter's evaluation rates the span that it is attached to.
        span_id = shim.scored_span(step) if step.from_shim else step.span.parent_span_id
        scored_step = steps.get(span_id or "")
        agent = (
            scored_step.turn.agent
            if scored_step and scored_step.turn.start_step
            else step.recipient
        )
        subject = agent, span_id, step.message_id
        histories[step.label, *subject].append(Score(step, agent, scored_step))
    return [
        latest._replace(earlier=tuple(score.step for score in reversed(earlier)))
        for *earlier, latest in histories.values()
    ]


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
    return any(map(_NEGATIVE_WORD.fullmatch, words)) and not words & _INVERTING_WORDS


def format_score(value: float, spec: str = "g") -> str:
    """Format a score, with more digits if rounding would hide that it is low."""
    texts = (format(value, each) for each in (spec, *(f".{digits}f" for digits in range(3, 18))))
    return next(t for t in texts if (float(t.replace(",", "")) < LOW) == (value < LOW))
