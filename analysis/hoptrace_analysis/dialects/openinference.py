"""OpenInference's conventions."""

from collections.abc import Collection, Mapping
from typing import Any

from hoptrace_analysis.model import ModelRequest, Role, Step, Usage
from hoptrace_analysis.model.attributes import byte_size, cost_usd, count, dig, parse_object, text
from hoptrace_analysis.model.span import Span

KIND = "openinference.span.kind"
# Where the response id is in `output.value`: a client's own response, or LangChain's.
_ID_PATHS: tuple[tuple[str | int, ...], ...] = (
    ("id",),
    ("llm_output", "id"),
    ("generations", 0, 0, "message", "kwargs", "response_metadata", "id"),
)


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return KIND in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    kind = attributes[KIND]
    if kind in ("LLM", "EMBEDDING"):
        step.role = Role.MODEL
        step.request = _request(span, step.request, is_embedding=kind == "EMBEDDING")
    elif kind == "TOOL":
        step.role = Role.TOOL
        step.label = text(attributes, "tool.name") or span.name
    elif kind == "AGENT":
        step.role = Role.AGENT
        agent_name = text(attributes, "agent.name", "graph.node.id")
        step.agent = agent_name or step.agent or span.name.removesuffix(".run") or "agent"
        if not agent_name and step.agent.lower() in ("agent workflow", "langgraph"):
            step.role, step.label, step.agent = Role.OTHER, span.name, None
        step.has_usage_total = bool(count(attributes, "llm.token_count.prompt"))
    step.input_size = byte_size(attributes, "input.value")


def _request(span: Span, genai_request: ModelRequest | None, is_embedding: bool) -> ModelRequest:
    attributes = span.attributes
    input_tokens = count(attributes, "llm.token_count.prompt")
    output_tokens = count(attributes, "llm.token_count.completion")
    usage = Usage(
        input_tokens,
        0 if is_embedding and output_tokens is None and input_tokens is not None else output_tokens,
        cache_read=count(attributes, "llm.token_count.prompt_details.cache_read"),
        cache_write=count(attributes, "llm.token_count.prompt_details.cache_write"),
        reasoning=count(attributes, "llm.token_count.completion_details.reasoning"),
    ).normalized(count(attributes, "llm.token_count.total"))
    if genai_request is not None and genai_request.usage.is_reported and not usage.is_reported:
        return genai_request
    return ModelRequest(
        usage,
        provider=text(attributes, "llm.provider", "llm.system"),
        response_model=text(attributes, "llm.model_name", "embedding.model_name"),
        request_model=genai_request.request_model if genai_request else None,
        response_id=(genai_request and genai_request.response_id) or _response_id(attributes),
        reported_cost_usd=cost_usd(attributes, "llm.cost.total"),
        emitter=f"{span.scope} (OpenInference)",
    )


def _response_id(attributes: Mapping[str, Any]) -> str | None:
    output = parse_object(attributes.get("output.value"))
    ids = (dig(output, *path) for path in _ID_PATHS)
    return next((found for found in ids if isinstance(found, str) and found), None)
