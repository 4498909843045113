"""Google's Agent Development Kit."""

from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import parse_object, text
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "gcp.vertex.agent" or "gcp.vertex.agent.event_id" in keys


def read(span: Span, step: Step) -> None:
    if request := step.request or (step.counts if step.role is Role.OTHER else None):
        output, reasoning = request.usage.output, request.usage.reasoning
        # ADK adds reasoning to the output, which is right for Gemini. LiteLLM's count already has
        # it.
        is_litellm = "/" in (request.request_model or "").removeprefix("models/")
        is_vertex = (request.request_model or "").startswith(("projects/", "publishers/"))
        if is_litellm and not is_vertex and output and reasoning and output >= 2 * reasoning:
            request.usage = request.usage._replace(output=output - reasoning)
        # In the older schema this wrapper repeats the usage, and stays open while tools run.
        if span.name == "call_llm" and step.request:
            step.fallback_role = Role.OTHER
    elif step.transfers_to == ("",):
        arguments = parse_object(span.attributes.get("gcp.vertex.agent.tool_call_args"))
        step.transfers_to = (text(arguments, "agent_name") or "",)
