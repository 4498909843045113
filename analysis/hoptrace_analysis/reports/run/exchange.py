"""A run's question and answer for a report to show, with the reason where one is missing."""

from typing import NamedTuple

from hoptrace_analysis.content import exchange
from hoptrace_analysis.model import Run
from hoptrace_analysis.model.span import EXPIRED
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.whole_spans import restore_prompts

_NO_ANSWER = {
    "error": "The run failed.",
    "paused": "The run is paused, and has not answered yet.",
    "stopped": "A spending cap stopped the run, and no answer was recorded.",
    "incomplete": "No answer has arrived. The run is still going, or some of its spans are lost.",
}
_UNFINISHED = "The run is incomplete, so this may not be its final answer."


class Exchange(NamedTuple):
    question: str | None
    answer: str | None
    # Why the text is missing or empty, or a reason to doubt it.
    question_note: str | None
    answer_note: str | None


def exchange_of(query: Query, run: Run) -> Exchange:
    if call := exchange.question_call(run):
        restore_prompts(query, [call])
    question, answer = exchange.question_of(run), exchange.answer_of(run)
    has_expired = any(EXPIRED in step.span.attributes for step in run.steps)
    missing = "has expired" if has_expired else "was not recorded"
    if answer:
        note = _UNFINISHED if run.status == "incomplete" else None
    elif answer is not None:
        note = "The answer was empty."
    elif run.status in _NO_ANSWER and not (has_expired and run.status != "error"):
        note = _NO_ANSWER[run.status]
    elif exchange.answering_turn(run).failure:
        note = "The last turn failed."
    else:
        note = "The answer has expired." if has_expired else "No answer was recorded."
    return Exchange(question, answer, None if question else f"The question {missing}.", note)
