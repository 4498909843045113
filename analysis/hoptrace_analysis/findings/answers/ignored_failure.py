"""Detects `ignored_failure`: a failure or an empty result that an agent's answer passes over."""

import re
from collections.abc import Iterator

from hoptrace_analysis.content import answers
from hoptrace_analysis.content.results import final_call, ran_code, turn_answer
from hoptrace_analysis.findings.answers.evidence import failure_in, is_echo, results_for
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import (
    Channel,
    Finding,
    FindingKind,
    Result,
    Role,
    Run,
    Severity,
    Step,
    Turn,
)
from hoptrace_analysis.text import outcomes, sentences
from hoptrace_analysis.text.outcomes import Failure
from hoptrace_analysis.text.variables import mask_ids
from hoptrace_analysis.text.words import stems

_MAX_RESULTS = 12  # A failure further back than this has been worked around.
_TERSE_WORDS = 4
_NUMBER = re.compile(r"\d{2,}")
_FIGURE = re.compile(r"\d{3,}")


def detect_ignored_failures(run: Run) -> Iterator[Finding]:
    admitted: dict[Turn, tuple[Result, Failure]] = {}
    for turn in sorted((*run.turns, run.unowned), key=lambda turn: turn.end):
        call = final_call(turn)
        if call is None or turn.failure is not None:
            continue
        results = [result for result in results_for(call) if result.step.start <= call.start]
        failures = list(_unresolved(results[-_MAX_RESULTS:]))
        if not results:  # The agent before it may have told it of a failure.
            passed = (h for h in turn.inbound if h.channel is not Channel.CALL)
            senders = (handoff.source.turn for handoff in passed if handoff.source)
            failures = [admitted[sender] for sender in senders if sender in admitted]
        setback = _setback(results[-1]) if results and not failures else None
        if not (failures or setback) or not (answer := _statement(call)):
            continue
        if failures and sentences.admits_failure(answer, ""):
            admitted[turn] = failures[0]
        elif ignored := next((each for each in failures if _passes_over(answer, *each)), None):
            yield _finding(call, *ignored, answer)
        elif setback and _passes_over_setback(answer, results[-1], setback):
            yield _finding(call, results[-1], setback, answer)


def _statement(call: Step) -> str | None:
    """The turn's answer, unless the work is to go on, with the user or with another tool."""
    requested = (result for result in call.turn.results if result.asked_by is call)
    if not ran_code(call) and not all(map(is_echo, requested)):
        return None
    answer = turn_answer(call.turn) or ""
    is_question = sentences.asks_back(answer) and not sentences.reports_done(answer)
    return None if is_question or not sentences.is_readable(answer) else answer


def _unresolved(results: list[Result]) -> Iterator[tuple[Result, Failure]]:
    """The failures that no later result made up for, latest first."""
    later: list[Result] = []
    delegating = {result.asked_by for result in results if result.is_delegate}
    for result in reversed(results):
        if result.step.role is Role.OTHER and result.asked_by in delegating and not result.error:
            continue  # The code only printed what its delegate returned.
        if (failure := failure_in(result)) is None:
            later.append(result)
        elif not any(_makes_up_for(each, result, failure) for each in later):
            yield result, failure


def _makes_up_for(later: Result, failed: Result, failure: Failure) -> bool:
    if is_echo(later):
        return False
    if failure.is_empty or later.name == failed.name or failed.is_delegate:
        return True
    # Another tool was asked for the same thing.
    wanted, asked = (stems(f"{each.name} {each.request[:500]}") for each in (failed, later))
    return len(wanted & asked) >= len(wanted) / 3


def _passes_over(answer: str, result: Result, failure: Failure) -> bool:
    # After an empty result, or in a few words, any denial may be the report of it.
    is_nothing = failure.is_empty and not result.is_delegate
    about = f"{result.name} {answers.plain(result.request)[:300]} {failure.quote}"
    is_terse = len(stems(answer[:400])) <= _TERSE_WORDS
    is_admitted = sentences.admits_failure(answer, None if is_nothing or is_terse else about)
    is_admitted |= is_nothing and sentences.says_vacant(answer)
    is_admitted |= _relays(answer, result, failure, 2 / 3)
    return not (
        is_admitted or _reads_on(answer, result, failure) or _was_not_needed(answer, result)
    )


def _reads_on(answer: str, result: Result, failure: Failure) -> bool:
    """Whether the words are in passing: the result goes on, to figures that the answer uses."""
    if result.error or result.is_delegate or outcomes.is_error_line(failure.quote):
        return False
    _, found, rest = (result.text or "").partition(failure.quote.strip("…"))
    figures = set(_NUMBER.findall(found + rest)) - set(_NUMBER.findall(result.request))
    return "\n" in rest and not figures.isdisjoint(_NUMBER.findall(answer))


def _was_not_needed(answer: str, failed: Result) -> bool:
    """Whether a call raised after the turn already had the figure that it answered with."""
    figures = set(_FIGURE.findall(answer.replace(",", "")))
    earlier = (r for r in failed.step.turn.results if r.step.end <= failed.step.start and r.text)
    known = "".join(result.text or "" for result in earlier).replace(",", "")
    is_sourced = bool(figures) and all(figure in known for figure in figures)
    return failed.error is not None and is_sourced and not sentences.reports_done(answer)


def _passes_over_setback(answer: str, result: Result, setback: Failure) -> bool:
    is_admitted = sentences.admits_failure(answer) or _relays(answer, result, setback, 1 / 3)
    return not is_admitted and not _reads_on(answer, result, setback)


def _setback(result: Result) -> Failure | None:
    text = result.text or ""
    # A delegate may go on to mention a setback that it overcame.
    opening = sentences.SENTENCE.findall(text[:400])[:1] if result.is_delegate else [text]
    quote = outcomes.read_setback("".join(opening))
    # "Rolled back" is no setback if that is what was asked for.
    is_news = quote and not stems(quote) <= stems(f"{result.name} {result.request}")
    return Failure(quote) if quote and is_news else None


def _relays(answer: str, result: Result, failure: Failure, share: float) -> bool:
    """Whether the answer has over this share of what the failure adds to its request."""
    request = f"{result.name} {result.request}"
    words = stems(failure.quote) - stems(request)
    figures = set(_FIGURE.findall(failure.quote)) - set(_FIGURE.findall(request))
    has_figure = not figures.isdisjoint(_FIGURE.findall(answer))
    has_figure = has_figure and not sentences.reports_done(answer)
    return has_figure or len(words & stems(answer)) > max(len(words) * share, 1)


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
