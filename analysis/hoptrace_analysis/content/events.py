"""What happened in a step besides its input and output: exceptions and interrupts."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from hoptrace_analysis.content import decoding, payloads, reprs
from hoptrace_analysis.content.message_formats import as_text
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import dig, parse_json, text

EXCEPTION, INTERRUPT, ERROR = "exception", "interrupt", "error"
_QUESTION = re.compile(r"\bInterrupt\(value=")
_ERROR_KEYS = ("error.message", "langfuse.observation.status_message", "error")


class Event(NamedTuple):
    kind: str
    name: str | None  # An exception's type.
    text: str | None  # Its message and stack trace, or an interrupt's question.


def events_of(step: Step) -> Iterator[Event]:
    """Each exception, whether or not the step handled it, and each question that paused it."""
    span = step.span
    recorded = (attributes for _, attributes in payloads.events_of(step))
    exceptions = list(filter(None, map(_exception, (span.attributes, *recorded))))
    reports = (span.status_message, *(text(span.attributes, key) for key in _ERROR_KEYS))
    errors = list(dict.fromkeys(filter(None, reports)))
    details = [event.text or "" for event in exceptions]
    questions = [*_questions([*details, *errors] if step.is_paused else []), *_pending(step)]
    if questions:
        yield from (Event(INTERRUPT, None, question) for question in dict.fromkeys(questions))
    if step.is_paused:
        # Its stack trace is no fault's, but without a question it is all that says why.
        yield from (event._replace(kind=INTERRUPT) for event in exceptions if not questions)
        return
    yield from exceptions
    # A step's error is only the start of one of these texts.
    known = [step.error or "", *(f"{event.name}: {event.text}" for event in exceptions)]
    for error in errors if step.error else ():
        if not any(error.strip() in each for each in known):
            known.append(error)
            yield Event(ERROR, None, error)


def _exception(attributes: dict[str, Any]) -> Event | None:
    kind, message, trace = (
        text(attributes, f"exception.{field}") for field in ("type", "message", "stacktrace")
    )
    if not (kind or message or trace):
        return None
    is_in_trace = message and trace and message.strip() in trace
    parts = [trace] if is_in_trace else [message, trace]
    return Event(EXCEPTION, kind, "\n".join(part.strip() for part in parts if part) or None)


def _questions(reports: list[str]) -> Iterator[str]:
    """LangGraph's exception holds a repr of each interrupt."""
    for report in reports:
        for match in _QUESTION.finditer(report):
            if (value := reprs.parse_start(report[match.end() :])[0]) is not None:
                yield as_text(decoding.decode(value))


def _pending(step: Step) -> Iterator[str]:
    """A paused graph returns its interrupts with its state."""
    output = payloads.output_of(step).text
    if output is None or '"__interrupt__"' not in output:
        return
    state = parse_json(output)
    found = decoding.decode(dig(state, "__interrupt__") or dig(state, "outputs", "__interrupt__"))
    for interrupt in found if isinstance(found, list) else ():
        if (value := dig(interrupt, "value")) is not None:
            yield as_text(value)
