"""Agno, as traced by OpenInference."""

from collections.abc import Collection

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "openinference.instrumentation.agno"


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if step.role is Role.MODEL:
        # For these Agno passes on the provider's own input count.
        is_raw = span.name.startswith(("Claude.", "AwsBedrock."))
        step.request = usage.read_call(span, ("cached",) if is_raw else ())
    elif step.role is Role.AGENT:  # Its `graph.node.id` is a hash.
        step.agent = text(attributes, "agent.name", "graph.node.name") or span.name
