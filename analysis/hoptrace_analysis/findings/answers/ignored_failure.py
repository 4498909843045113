"""Detects `ignored_failure`: a failure or an empty result that an agent's answer passes over."""

import re
from collections.abc import Iterator

from hoptrace_analysis.content.results import final_call, ran_code
from hoptrace_analysis.findings.answers.evidence import is_echo
from hoptrace_analysis.findings.answers.unresolved import TurnOutcome
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Channel, Finding, FindingKind, Result, Run, Severity, Step, Turn
from hoptrace_analysis.text import admissions, outcomes, sentences
from hoptrace_analysis.text.outcomes import Failure
from hoptrace_analysis.text.variables import mask_ids

_TERSE_WORDS = 4
_MANY_FIGURES = 3
_FIGURE = re.compile(r"\d{3,}")


def detect_ignored_failures(run: Run) -> Iterator[Finding]:
    admitted: dict[Turn, tuple[Result, Failure]] = {}
    for turn in sorted((*run.turns, run.unowned), key=lambda turn: turn.end):
        call = final_call(turn)
        if call is None or turn.failure is not None:
            continue
        outcome = TurnOutcome(call)
        failures = list(outcome.unresolved())
        if admitted and not outcome.results:  # The agent before it may have told it of a failure.
            passed = (h for h in turn.inbound if h.channel is not Channel.CALL)
            senders = (handoff.source.turn for handoff in passed if handoff.source)
            failures = [admitted[sender] for sender in senders if sender in admitted]
        if not failures or not _is_last_word(outcome):
            continue
        if ignored := next((each for each in failures if _passes_over(outcome, *each)), None):
            yield _finding(call, *ignored, outcome.answer)
        elif sentences.admits_failure(outcome.answer, ""):
            admitted[turn] = failures[0]


def _is_last_word(outcome: TurnOutcome) -> bool:
    """It is not if the work is to go on, with the user or with another tool."""
    call, answer = outcome.call, outcome.answer
    requested = (result for result in call.turn.results if result.asked_by is call)
    if not answer or not (ran_code(call) or all(map(is_echo, requested))):
        return False
    return sentences.is_readable(answer) and not admissions.is_question_back(answer)


def _passes_over(outcome: TurnOutcome, result: Result, failure: Failure) -> bool:
    answer = outcome.answer
    # After an empty result, or in a few words after an exception, any denial may be the report.
    is_terse = result.error is not None and len(answer.split()) <= _TERSE_WORDS
    any_denial = is_terse or (failure.is_empty and not result.is_delegate)
    return not (
        admissions.admits(answer, failure.quote, outcome.asked_of(result), any_denial)
        or (failure.is_empty and sentences.says_vacant(answer))
        or _is_subject(outcome, result, failure)
        or _was_not_needed(answer, result)
    )


def _is_subject(outcome: TurnOutcome, result: Result, failure: Failure) -> bool:
    """Whether the failure is in the data that was looked up, such as a log that the answer uses."""
    if result.error or result.is_delegate or outcome.is_action(result):
        return False
    drawn = outcome.drawn_from(result.text or "", result)
    if failure.is_undone or failure.quote.startswith("{"):  # It reads as the tool's own report.
        return len(drawn) >= _MANY_FIGURES
    if outcomes.is_error_line(failure.quote):
        return len(drawn) >= _MANY_FIGURES or bool(outcome.drawn_from(failure.quote, result))
    return bool(drawn)


def _was_not_needed(answer: str, failed: Result) -> bool:
    """Whether a call raised after the turn already had the figure that it answered with."""
    figures = set(_FIGURE.findall(answer.replace(",", "")))
    earlier = (r for r in failed.step.turn.results if r.step.end <= failed.step.start and r.text)
    known = "".join(result.text or "" for result in earlier).replace(",", "")
    is_sourced = bool(figures) and all(figure in known for figure in figures)
    return failed.error is not None and is_sourced and not sentences.reports_done(answer)


def _finding(call: Step, result: Result, failure: Failure, answer: str) -> Finding:
    what = "came back empty" if failure.is_empty else "reported a failure"
    summary = (
        f"{result.name} {what} (“{one_line(failure.quote, 140)}”), but {call.turn.subject} "
        f"answered without saying so: “{one_line(answer, 140)}”"
    )
    excerpt = f"{result.name}: {one_line(failure.quote, 600)}\n{call.turn.subject}: {answer}"
    return Finding(
        IGNORED_FAILURE,
        call,
        call,
        summary,
        call.end,
        evidence=[result.step],
        excerpt=excerpt,
        signature=f"answered without saying that {mask_ids(result.name)} {what}",
    )


IGNORED_FAILURE = FindingKind(
    name="ignored_failure",
    severity=Severity.HIGH,
    title="Ignored failure",
    advice="Make the tool raise, or check its result in code, and tell the agent to report what "
    "did not work.",
    detector=detect_ignored_failures,
    wastes_calls=False,
    is_wrong_answer=True,
)
