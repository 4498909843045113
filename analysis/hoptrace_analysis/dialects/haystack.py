"""Haystack. A call's model and usage are only in its recorded output."""

from collections.abc import Collection

from hoptrace_analysis.dialects.agent_names import UNNAMED
from hoptrace_analysis.model import Placement, Role, Step
from hoptrace_analysis.model.attributes import byte_size, text
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "haystack" in scope or any(key.startswith("haystack.") for key in keys)


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if span.name == "haystack.agent.run":
        step.role, step.agent, step.placement = Role.AGENT, UNNAMED, Placement.NAMED_BY_PARENT
        step.input_size = byte_size(attributes, "haystack.agent.input")
    elif span.name == "haystack.agent.step.llm":
        step.role = Role.MODEL
    elif span.name == "haystack.agent.step.tool":
        step.role, step.delegate = Role.TOOL, text(attributes, "haystack.tool.name")
        step.label = step.delegate or "tool"
    elif span.name == "haystack.component.run":
        step.delegate = text(attributes, "haystack.component.name")
        if (text(attributes, "haystack.component.type") or "").endswith("Generator"):
            step.role = Role.MODEL
