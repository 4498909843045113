"""What a list of runs shows of their content. It is stored, since reading it means attributing."""

import re

import orjson

from hoptrace._protocol.content_keys import PROMPT_NOTE
from hoptrace_analysis.content import chat, exchange, payloads
from hoptrace_analysis.content.exchange_values import newest_request
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Role, Run, Step
from hoptrace_analysis.model.attributes import parse_object, text
from hoptrace_analysis.model.span import ABRIDGED, EXPIRED, Span

_MAX_QUESTION_CHARS = 300
_NOTED = "request"
_TOOL_RESULT = re.compile(r'"(?:tool|tool[_-]result|function_call_output|function_?[rR]esponse)"')


def question(run: Run) -> str | None:
    """The start of the run's question, on one line."""
    if given := exchange.given_question(run):
        return _start_of(given)
    call = exchange.first_prompt_step(run)
    note = parse_object(call.span.attributes.get(PROMPT_NOTE)) if call else {}
    return text(note, _NOTED) if _NOTED in note else _start_of(exchange.inferred_question(run))


def note_question(whole: Span, abridged: Span) -> None:
    """Keep the user's newest message on an abridged span, as no other span may have it."""
    step = Step(whole, 0, 0)
    prompt = payloads.input_of(step).text or ""
    # A call that follows a tool is not a run's first, and reading each would slow ingestion.
    if not _TOOL_RESULT.search(prompt, prompt.rfind('"role"')):
        note = parse_object(abridged.attributes[PROMPT_NOTE])
        note[_NOTED] = _start_of(newest_request(chat.prompt(step)))
        abridged.attributes[PROMPT_NOTE] = orjson.dumps(note).decode()


def lacks_content(run: Run) -> bool:
    """Whether its content has expired, or no prompt or answer of its model calls was recorded."""
    if any(EXPIRED in step.span.attributes for step in run.steps):
        return True
    calls = [step for step in run.steps if step.request or step.role is Role.COPY]
    return bool(calls) and not any(map(_has_content, calls))


def _has_content(call: Step) -> bool:
    prompt = payloads.input_of(call)
    has_prompt = prompt.digest if ABRIDGED in call.span.attributes else prompt.text
    return bool(has_prompt or payloads.output_of(call).text or chat.answer(call))


def _start_of(question: str | None) -> str | None:
    return one_line(question or "", _MAX_QUESTION_CHARS) or None
