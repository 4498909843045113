"""Google's Agent Development Kit."""

from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import parse_object, text
from hoptrace_analysis.model.span import Span


def concerns(scope: str, keys: Collection[str]) -> bool:
    return scope == "gcp.vertex.agent" or "gcp.vertex.agent.event_id" in keys


def read(span: Span, step: Step) -> None:
    if request := step.request:
        made, reasoning = request.usage.output, request.usage.reasoning
        # It adds thoughts to the output, as Gemini needs. LiteLLM's count already has them.
        is_litellm = "/" in (request.request_model or "").removeprefix("models/")
        is_vertex = (request.request_model or "").startswith(("projects/", "publishers/"))
        if is_litellm and not is_vertex and made and reasoning and made >= 2 * reasoning:
            request.usage = request.usage._replace(output=made - reasoning)
        # The older schema's wrapper repeats the usage, and stays open while tools run.
        if span.name == "call_llm":
            step.fallback_role = Role.OTHER
    elif step.transfers_to == ("",):
        arguments = parse_object(span.attributes.get("gcp.vertex.agent.tool_call_args"))
        step.transfers_to = (text(arguments, "agent_name") or "",)
