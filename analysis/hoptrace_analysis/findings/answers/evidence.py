"""What a turn's results are worth as evidence for its answer."""

import re

from hoptrace_analysis.content import answers, prompt_notes
from hoptrace_analysis.model import Result, Role, Step
from hoptrace_analysis.text import outcomes
from hoptrace_analysis.text.outcomes import Failure

_TOKEN = re.compile(r"\w+")
_ECHO_CHARS = 20_000


def results_for(call: Step) -> list[Result]:
    """The results of the call's turn. If its tools have no spans, they are read from its prompt."""
    if results := call.turn.results:
        return results
    earlier = (each.step for each in call.turn.calls if each.step is not call)
    if not any(a.requests or answers.has_code(a) for a in map(answers.answer_of, earlier)):
        return []
    return [
        Result(call, _name_in(request), request, text, None, None)
        for request, text in prompt_notes.sources_of(call).results
    ]


def failure_in(result: Result) -> Failure | None:
    if result.error is not None:
        return Failure(result.error)
    if not result.text:
        return None
    if result.is_delegate and not result.text.startswith(("{", "[")):
        return outcomes.read_report(result.text)
    failure = outcomes.read_failure(result.text, result.name, result.request)
    return None if failure and is_echo(result) else failure


def is_echo(result: Result) -> bool:
    """Whether it only repeats its request, as a tool for giving the final answer does."""
    if result.text is None or len(result.text) > len(result.request) + _ECHO_CHARS:
        return False
    returned = set(_TOKEN.findall(answers.plain(result.text)))
    if returned <= {"null", "None"}:
        return result.step.role is not Role.TOOL  # A tool may act, and return nothing.
    return returned <= set(_TOKEN.findall(answers.plain(result.request)))


def _name_in(request: str) -> str:
    name, _, arguments = request.partition(" ")
    return name if arguments.startswith("{") else "its code"
