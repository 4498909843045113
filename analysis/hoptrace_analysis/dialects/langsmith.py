"""LangSmith's OpenTelemetry export. `langgraph` finds its agents."""

from collections.abc import Collection

from hoptrace_analysis.dialects import otel
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import byte_size
from hoptrace_analysis.model.span import Span

_KIND = "langsmith.span.kind"
_ROLES = {"llm": Role.MODEL, "embedding": Role.MODEL, "tool": Role.TOOL}


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return _KIND in keys


def read(span: Span, step: Step) -> None:
    step.role = _ROLES.get(str(span.attributes[_KIND]).lower(), Role.OTHER)
    step.label = step.label or (span.name if step.role is Role.TOOL else None)
    step.input_size = byte_size(span.attributes, "gen_ai.prompt")
    step.has_own_tracer = True
    # It records only the exceptions that end a span, and leaves the status OK.
    if any(event["name"] == "exception" for event in span.events):
        step.error = otel.error_of(span)
