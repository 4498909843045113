"""OpenInference's conventions."""

from collections.abc import Collection, Mapping
from typing import Any

from hoptrace._pricing.conventions import read_openinference
from hoptrace._protocol import semconv
from hoptrace_analysis.model import ModelRequest, Role, Step
from hoptrace_analysis.model.attributes import byte_size, count, dig, parse_object, text
from hoptrace_analysis.model.span import Span

KIND = semconv.OPENINFERENCE_KIND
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
        step.request = _request(span, step.request)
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


def _request(span: Span, genai_request: ModelRequest | None) -> ModelRequest:
    request = read_openinference(span.attributes, span.scope)
    if genai_request is not None:
        if genai_request.usage.is_reported and not request.usage.is_reported:
            return genai_request
        request.request_model = genai_request.request_model
    request.response_id = request.response_id or _response_id(span.attributes)
    return request


def _response_id(attributes: Mapping[str, Any]) -> str | None:
    output = parse_object(attributes.get("output.value"))
    ids = (dig(output, *path) for path in _ID_PATHS)
    return next((found for found in ids if isinstance(found, str) and found), None)
