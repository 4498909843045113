"""OpenLLMetry (Traceloop), where it goes beyond the GenAI conventions."""

from collections.abc import Collection

from hoptrace._protocol import semconv
from hoptrace_analysis.model import Placement, Role, Step
from hoptrace_analysis.model.attributes import byte_size, text
from hoptrace_analysis.model.span import Span

_OPENAI_AGENTS = "opentelemetry.instrumentation.openai_agents"


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "traceloop.span.kind" in keys or semconv.PROVIDER in keys or scope == _OPENAI_AGENTS


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if step.role is Role.AGENT and attributes.get(semconv.PROVIDER) == "langgraph":
        # OpenLLMetry marks every graph as an agent, and also an empty span beside each subgraph.
        step.role, step.label, step.agent = Role.OTHER, step.agent, None
    elif span.scope == _OPENAI_AGENTS and (step.role is Role.AGENT or span.name.endswith(".agent")):
        step.placement = Placement.CALLED_BY_SIBLING  # Every agent is a child of the workflow.
    kind = attributes.get("traceloop.span.kind")
    if kind is None:
        return
    name = text(attributes, "traceloop.entity.name")
    if kind == "agent" and step.role is not Role.MODEL:
        step.role, step.agent = Role.AGENT, step.agent or name or span.name.removesuffix(".agent")
    elif kind == "tool" and step.role is not Role.TOOL:
        step.role, step.label = Role.TOOL, name or span.name.removesuffix(".tool")
    elif kind == "workflow":
        step.label = name
    step.input_size = byte_size(attributes, "traceloop.entity.input")
