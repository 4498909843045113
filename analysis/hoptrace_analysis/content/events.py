"""What happened in a step besides its input and output: exceptions and interrupts."""

from collections.abc import Iterator
from typing import NamedTuple

from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import text


class Event(NamedTuple):
    kind: str  # "exception" or "interrupt".
    name: str | None  # An exception's type.
    text: str | None  # Its message and stack trace, or an interrupt's question.


def events_of(step: Step) -> Iterator[Event]:
    for event in step.span.events:
        if event["name"] == "exception":
            attributes = event["attributes"]
            details = text(attributes, "exception.stacktrace", "exception.message")
            yield Event("exception", text(attributes, "exception.type"), details)
