"""OpenTelemetry's GenAI conventions, under both their current and their earlier names."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import byte_size, number, text
from hoptrace_analysis.model.span import Span

_ROLES = {
    "invoke_agent": Role.AGENT,
    "execute_tool": Role.TOOL,
    "create_agent": Role.SETUP,
}
# The conventions' operations, and Semantic Kernel's and LiteLLM's.
_MODEL_OPERATION = re.compile(
    r"generate_content|(chat|text)(\.\w*completions)?|a?((text_)?completion|embeddings?|responses)"
)
_NAMED_OPERATIONS = ("invoke_agent ", "execute_tool ", "invoke_workflow ")
# Beside a model's name, these show that a span is a request to it.
_REQUEST_KEYS = re.compile(
    r"gen_ai\.(prompt|completion|input\.|output\.|response\.(id|finish)|request\.(?!model))"
    r"|llm\.request\.type"
)
_SCOPE_WITHOUT_CACHE_COUNTS = "opentelemetry.instrumentation.openai_v2"
# What frameworks call the span around a whole team.
_TEAM_SPAN_NAMES = ("langgraph", "agent workflow", "swarm")
_TRANSFER_TARGET = ("gen_ai.agent.handoff.target.name", "gen_ai.transfer.target.name")
# Tools that frameworks use to pass control. If no agent has the name, there is no handoff.
_TRANSFER_PREFIXES = ("transfer_to_", "handoff_to_")


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    operation = text(attributes, semconv.OPERATION)
    # LiteLLM's callback overwrites the operation of whichever span is current.
    if operation and span.name.startswith(_NAMED_OPERATIONS) and _role_of(operation) is Role.MODEL:
        operation = span.name.partition(" ")[0]
    role = _role_of(operation) if operation else _implied_role(span)
    if role is None:
        if operation in ("invoke_workflow", "invoke_swarm", "invoke_graph"):
            step.label = text(attributes, semconv.WORKFLOW_NAME) or operation.removeprefix(
                "invoke_"
            )
        return
    step.role = role
    step.agent = text(attributes, semconv.AGENT_NAME, "agent_name")
    if role is Role.MODEL:
        if span.scope == _SCOPE_WITHOUT_CACHE_COUNTS:
            step.request = request = usage.read_call(span)
            request.is_cache_unknown = request.usage.cache_read is None
    elif role is Role.AGENT:
        step.agent = step.agent or span.name.removeprefix("invoke_agent").strip() or "agent"
        if step.agent.lower() in _TEAM_SPAN_NAMES and span.scope != semconv.SCOPE:
            step.role, step.label, step.agent = Role.OTHER, step.agent, None
        step.agent_version = text(attributes, semconv.AGENT_VERSION)
        step.input_size = byte_size(attributes, "gen_ai.input.messages")
    elif role is Role.TOOL:
        step.label = text(attributes, semconv.TOOL_NAME) or span.name.removeprefix("execute_tool ")
        step.transfers_to = _transfer_targets(attributes, step.label)
    elif role is Role.SCORE:
        step.label = text(attributes, semconv.SCORE_NAME)
        step.value = number(attributes.get(semconv.SCORE_VALUE))


@lru_cache(maxsize=256)
def _role_of(operation: str) -> Role | None:
    return Role.MODEL if _MODEL_OPERATION.fullmatch(operation) else _ROLES.get(operation)


def _implied_role(span: Span) -> Role | None:
    """Infer the role from other attributes, for releases without `gen_ai.operation.name`."""
    attributes = span.attributes
    if semconv.REQUEST_MODEL in attributes or semconv.RESPONSE_MODEL in attributes:
        return Role.MODEL if _is_request(span) else None
    if semconv.TOOL_NAME in attributes:
        return Role.TOOL
    if semconv.SCORE_NAME in attributes:
        return Role.SCORE
    if "agent_name" in attributes and "model_name" in attributes:  # Pydantic AI before 1.0.
        return Role.AGENT
    if semconv.AGENT_NAME in attributes and semconv.THREAD not in attributes:
        return Role.AGENT
    return None


def _is_request(span: Span) -> bool:
    """Whether it does more than carry a model's name, which some emitters copy to other spans."""
    attributes = span.attributes
    if any(key in attributes for key in ("db.system", "db.system.name", semconv.MESSAGING_SYSTEM)):
        return False
    has_provider = "gen_ai.system" in attributes or semconv.PROVIDER in attributes
    is_sent = has_provider and semconv.REQUEST_MODEL in attributes and span.end_ns != span.start_ns
    return is_sent or any(map(_REQUEST_KEYS.match, attributes))


def _transfer_targets(attributes: Mapping[str, Any], tool: str) -> tuple[str, ...]:
    if target := text(attributes, *_TRANSFER_TARGET):
        return () if attributes.get("gen_ai.transfer.mode") == "return_to_caller" else (target,)
    for prefix in _TRANSFER_PREFIXES:
        if tool.startswith(prefix):
            target = tool.removeprefix(prefix)
            return ("" if target == "agent" else target,)
    return ()
