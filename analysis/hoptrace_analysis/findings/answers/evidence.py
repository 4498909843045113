"""What a turn's results are worth as evidence for its answer."""

import re

from hoptrace_analysis.content import answers, prompt_notes, tools
from hoptrace_analysis.findings.answers.pure_code import Session
from hoptrace_analysis.model import Result, Role, Step, Turn
from hoptrace_analysis.text import outcomes
from hoptrace_analysis.text.outcomes import Failure

_TOKEN = re.compile(r"\w+")
_TYPED_FIGURE = re.compile(r"(?<![\w.])(?!19\d\d\b|20\d\d\b|10+\b)(?:\d{4,}|\d+\.\d{2,})")
_MIN_TYPED_FIGURES = 2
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


def is_made_up(result: Result) -> bool:
    """Whether it is the output of code that called no tool, and had its figures typed in."""
    step, turn = result.step, result.step.turn
    if step.role is not Role.OTHER or calls_tools(step):
        return False
    known = [request_of(result.asked_by or step)]
    known += (each.text or "" for each in turn.results if each.step.end < step.start)
    figures = set(_TYPED_FIGURE.findall(answers.code_in(result.request)))
    known_digits = "\n".join(known).replace(",", "")
    return sum(figure not in known_digits for figure in figures) >= _MIN_TYPED_FIGURES


def first_evidence(turn: Turn) -> Result | None:
    """The turn's first result that brought in something from outside the model."""
    session = Session()
    for result in turn.results:
        if result.is_delegate:
            is_evidence = failure_in(result) is None
        elif is_code(result):
            is_pure = session.is_pure(answers.source_in(result.request))
            # If it called tools, their own results count.
            is_evidence = not (is_pure or calls_tools(result.step) or _is_error(result))
        else:  # A tool's own report of a failure is left to `ignored_failure`.
            is_evidence = result.error is None
        if is_evidence and not is_echo(result):
            return result
    return None


def is_code(result: Result) -> bool:
    return result.step.role is Role.OTHER and not result.is_delegate


def _is_error(result: Result) -> bool:
    """Whether the code raised, or printed only an error that it had caught."""
    lines = (result.text or "").strip().splitlines()
    return result.error is not None or (len(lines) == 1 and outcomes.is_error_line(lines[0]))


def calls_tools(step: Step) -> bool:
    called = (child for child in step.children if child.role in (Role.TOOL, Role.AGENT))
    return any(child.label != tools.ANSWER_TOOL for child in called)


def request_of(call: Step) -> str:
    """What the call's turn was asked."""
    start = call.turn.start_step
    return (start and answers.input_text(start)) or prompt_notes.sources_of(call).question


def _name_in(request: str) -> str:
    name, _, arguments = request.partition(" ")
    return name if arguments.startswith("{") else "its code"
