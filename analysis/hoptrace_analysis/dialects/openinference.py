"""OpenInference's conventions."""

from collections.abc import Collection

from hoptrace._protocol import semconv
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import byte_size, text
from hoptrace_analysis.model.span import Span

KIND = semconv.OPENINFERENCE_KIND


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return KIND in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    kind = attributes[KIND]
    if kind in ("LLM", "EMBEDDING"):
        step.role = Role.MODEL
    elif kind == "TOOL":
        step.role = Role.TOOL
        step.label = text(attributes, "tool.name") or span.name
    elif kind == "AGENT":
        step.role = Role.AGENT
        agent_name = text(attributes, "agent.name", "graph.node.id")
        step.agent = agent_name or step.agent or span.name.removesuffix(".run") or "agent"
        if not agent_name and step.agent.lower() in ("agent workflow", "langgraph"):
            step.role, step.label, step.agent = Role.OTHER, span.name, None
    step.input_size = byte_size(attributes, "input.value")
