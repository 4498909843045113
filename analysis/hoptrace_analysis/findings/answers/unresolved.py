"""The failures in a turn's results that nothing later made up for."""

import re
from collections.abc import Iterator
from functools import cached_property

from hoptrace_analysis.content import answers
from hoptrace_analysis.content.results import final_call, turn_answer
from hoptrace_analysis.findings.answers.evidence import failure_in, is_echo, request_of, results_for
from hoptrace_analysis.model import Result, Role, Step
from hoptrace_analysis.text import actions, outcomes, setbacks
from hoptrace_analysis.text.outcomes import Failure
from hoptrace_analysis.text.words import stems

_MAX_RESULTS = 12  # A failure further back than this has been worked around.
_MAX_QUOTES = 3
_OUTCOME_CHARS = 240
_REQUEST_CHARS = 500
# How much of a failed request a later one must repeat, to be another try or another way.
_RETRY_SHARE, _FALLBACK_SHARE = 0.6, 1 / 3
_FIGURE = re.compile(r"\d[\d.]*\d")


class TurnOutcome:
    """A turn's task, results and answer, as they stood at its last model call."""

    def __init__(self, call: Step, checks_delegates: bool = True) -> None:
        self.call, self._checks_delegates = call, checks_delegates
        earlier = [result for result in results_for(call) if result.step.start <= call.start]
        self.results = earlier[-_MAX_RESULTS:]

    @cached_property
    def task(self) -> str:
        return request_of(self.call)

    @cached_property
    def answer(self) -> str:
        return turn_answer(self.call.turn) or ""

    def unresolved(self) -> Iterator[tuple[Result, Failure]]:
        """Latest first."""
        later: list[Result] = []
        delegating = {result.asked_by for result in self.results if result.is_delegate}
        for result in reversed(self.results):
            is_code = result.step.role is Role.OTHER
            if is_code and result.asked_by in delegating and not result.error:
                continue  # The code only printed what its delegate returned.
            failure = failure_in(result)
            if failure is None or failure.is_empty:
                failure = self._setback_in(result) or failure
            if failure is None:
                later.append(result)
            elif not any(self._makes_up_for(each, result, failure) for each in later):
                yield result, failure

    def asked_of(self, result: Result) -> str:
        return f"{_request_in(result)} {self.task[:_REQUEST_CHARS]}"

    def is_action(self, result: Result) -> bool:
        """Whether the call may have been to change something, going by the task and the answer."""
        if result.is_delegate:
            return actions.asks_for_action(result.request) or (
                self._asks_for_action and not actions.asks_to_find(result.request)
            )
        is_asked, is_last = self._asks_for_action, result in self.results[-1:]
        if is_asked and is_last:
            return True
        may_be = is_asked or (is_last and not actions.asks_to_find(self.task))
        if not may_be or not self._claims_action:
            return False
        # An action gives the answer little more than a reference.
        return len(self.drawn_from(result.text or "", result)) <= 1

    def drawn_from(self, text: str, result: Result) -> set[str]:
        """The answer's figures that came from this text of the result."""
        shared = _figures(text) & _figures(self.answer)
        return shared and shared - _figures(f"{self.task} {result.request}")

    @cached_property
    def _asks_for_action(self) -> bool:
        return actions.asks_for_action(self.task)

    @cached_property
    def _claims_action(self) -> bool:
        return actions.claims_action(self.answer)

    def _setback_in(self, result: Result) -> Failure | None:
        """A weaker sign of failure. Of look-ups, only the last counts."""
        # A delegate's report opens with its outcome, and may go on to retell its sources.
        text = (result.text or "")[: _OUTCOME_CHARS if result.is_delegate else None]
        if not setbacks.may_have_any(text):
            return None
        if self.is_action(result):
            find = setbacks.after_action
        elif result is not self.results[-1]:
            return None
        elif len(text) <= setbacks.MAX_LOOKUP_CHARS and not self.drawn_from(text, result):
            find = setbacks.after_lookup
        else:
            find = setbacks.plain_reports
        quotes = find(text, self.asked_of(result))
        if not quotes or is_echo(result):
            return None
        if result.is_delegate and self._checks_delegates and _has_overcome(result):
            return None
        return Failure(" … ".join(quotes[:_MAX_QUOTES]), is_undone=True)

    def _makes_up_for(self, later: Result, failed: Result, failure: Failure) -> bool:
        if is_echo(later):
            return False
        wanted, asked = stems(_request_in(failed)), stems(_request_in(later))
        share, is_same_tool = len(wanted & asked) / (len(wanted) or 1), later.name == failed.name
        if failure.is_undone or self._needs_another_try(later, failed, failure):
            # A second choice will do, unless the answer speaks of the first.
            is_replaced = (wanted - asked).isdisjoint(stems(self.answer))
            return is_same_tool and (share >= _RETRY_SHARE or is_replaced)
        # Code that prints an error and carries on leaves the next code with a part of the data.
        is_caught = failed.step.role is Role.OTHER and failed.error is None
        is_other_way = (is_same_tool and not is_caught) or share >= _FALLBACK_SHARE
        return failure.is_empty or failed.is_delegate or is_other_way

    def _needs_another_try(self, later: Result, failed: Result, failure: Failure) -> bool:
        """In a task that changes something, reading its state later does not mend a failure."""
        is_reported = not (failure.is_empty or failed.error or failed.is_delegate)
        has_recovered = outcomes.since_recovery(later.text or "") != later.text
        return is_reported and self._asks_for_action and not has_recovered


def _has_overcome(delegated: Result) -> bool:
    """Whether the delegate's own results show that the setback in its report is in the past."""
    turn = delegated.step.turn
    call = final_call(turn) if turn.results else None
    # Only one level is looked at, since agents may be nested hundreds deep.
    return call is not None and not any(TurnOutcome(call, checks_delegates=False).unresolved())


def _request_in(result: Result) -> str:
    request = answers.plain(result.request)
    code = answers.code_in(request).partition("\n")[2]  # Its first line only opens the block.
    return (code or f"{result.name} {request}")[:_REQUEST_CHARS]


def _figures(text: str) -> set[str]:
    return set(_FIGURE.findall(text.replace(",", "")))
