"""Exceptions that only steer a program, such as an interrupt. Emitters often call them errors."""

import re

from hoptrace._protocol import control_flow, semconv
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_LEADING_NAME = re.compile(r"[\w.]*")


def read(span: Span, step: Step) -> None:
    if step.error is None and not span.events and semconv.STOP_REASON not in span.attributes:
        return
    reason = text(span.attributes, semconv.STOP_REASON) or _reason_from_exception(span, step)
    if reason is None:
        return
    step.error = None
    step.is_paused = reason == control_flow.PAUSE
    if reason == control_flow.BUDGET and step.request and not any(step.request.usage[:2]):
        step.role, step.request = Role.OTHER, None  # The cap refused it, so it was never sent.


def _reason_from_exception(span: Span, step: Step) -> str | None:
    events = (event for event in reversed(span.events) if event["name"] == "exception")
    name = next((text(event["attributes"], "exception.type") for event in events), None)
    leading = _LEADING_NAME.match(name or step.error or "")
    return control_flow.reason_for_name(leading[0]) if leading else None
