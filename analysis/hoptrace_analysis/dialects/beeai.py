"""BeeAI, as traced by OpenInference. Each event of an agent, model or tool is a numbered span."""

import re
from collections.abc import Collection

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Coverage, Role, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_EVENT = re.compile(r"(?:agent|backend|tool)\.(?:([\w.]+)\.)?(\w+)-\d+")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "openinference.instrumentation.beeai"


def read(span: Span, step: Step) -> None:
    match = _EVENT.fullmatch(span.name)
    if match is None:
        if step.role is Role.AGENT and "beeai.version" in span.attributes:
            step.agent = text(span.attributes, "source") or step.agent
        return
    subject, event = match.groups()
    if step.role is Role.TOOL and event in ("success", "error"):  # These have the result.
        step.label = text(span.attributes, "tool.name") or subject or step.label
    elif step.role is not Role.MODEL or event != "start":
        if step.role is Role.MODEL and (counts := usage.read_call(span)).usage.is_reported:
            # With a model's name, these counts would be taken for a call of their own.
            counts.request_model = counts.response_model = None
            step.counts, step.coverage = counts, Coverage.LAST_CALL
        step.role, step.request, step.agent, step.label = Role.OTHER, None, None, None
