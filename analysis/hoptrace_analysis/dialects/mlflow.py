"""MLflow Tracing, with its default attributes. Every value is JSON."""

from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import byte_size, unquoted
from hoptrace_analysis.model.span import Span

_KIND = "mlflow.spanType"


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return _KIND in keys


def read(span: Span, step: Step) -> None:
    kind = unquoted(span.attributes[_KIND])
    step.has_own_tracer = True
    step.input_size = byte_size(span.attributes, "mlflow.spanInputs")
    if span.name.startswith("AgentRunner."):  # It is around a whole run of OpenAI's Agents SDK.
        step.role = Role.OTHER
    elif span.name == "Handoff" and "to_agent" in span.attributes:
        step.transfers_to = (str(unquoted(span.attributes["to_agent"])),)
    elif kind == "AGENT":
        step.role, step.agent = Role.AGENT, step.agent or span.name
    elif kind == "TOOL":
        step.role, step.label = Role.TOOL, step.label or span.name
    elif kind in ("CHAT_MODEL", "LLM", "EMBEDDING"):
        step.role = Role.MODEL
