"""OpenTelemetry's GenAI conventions, under both their current and their earlier names."""

from collections.abc import Mapping
from typing import Any

from hoptrace._pricing.conventions import INPUT_TOKENS, read_genai
from hoptrace._protocol import semconv
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import byte_size, count, number, text
from hoptrace_analysis.model.span import Span

_ROLES = {
    "invoke_agent": Role.AGENT,
    "execute_tool": Role.TOOL,
    "create_agent": Role.SETUP,
    "chat": Role.MODEL,
    "generate_content": Role.MODEL,
    "text_completion": Role.MODEL,
    "embeddings": Role.MODEL,
}
_SCOPE_WITHOUT_CACHE_COUNTS = "opentelemetry.instrumentation.openai_v2"
# What frameworks call the span around a whole team.
_TEAM_SPAN_NAMES = ("langgraph", "agent workflow", "swarm")
_TRANSFER_TARGET = ("gen_ai.agent.handoff.target.name", "gen_ai.transfer.target.name")
# Tools that frameworks use to pass control. If no agent has the name, there is no handoff.
_TRANSFER_PREFIXES = ("transfer_to_", "handoff_to_")


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    operation = text(attributes, semconv.OPERATION)
    role = _ROLES.get(operation) if operation else _implied_role(attributes)
    if role is None:
        if operation in ("invoke_workflow", "invoke_swarm", "invoke_graph"):
            step.label = text(attributes, semconv.WORKFLOW_NAME) or operation.removeprefix(
                "invoke_"
            )
        return
    step.role = role
    step.agent = text(attributes, semconv.AGENT_NAME, "agent_name")
    if role is Role.MODEL:
        step.request = request = read_genai(attributes, span.scope)
        request.is_cache_unknown = (
            span.scope == _SCOPE_WITHOUT_CACHE_COUNTS and request.usage.cache_read is None
        )
    elif role is Role.AGENT:
        step.agent = step.agent or span.name.removeprefix("invoke_agent").strip() or "agent"
        if step.agent.lower() in _TEAM_SPAN_NAMES and span.scope != semconv.SCOPE:
            step.role, step.label, step.agent = Role.OTHER, step.agent, None
        step.agent_version = text(attributes, semconv.AGENT_VERSION)
        step.has_usage_total = bool(count(attributes, *INPUT_TOKENS))
        step.input_size = byte_size(attributes, "gen_ai.input.messages")
    elif role is Role.TOOL:
        step.label = text(attributes, semconv.TOOL_NAME) or span.name.removeprefix("execute_tool ")
        step.transfers_to = _transfer_targets(attributes, step.label)
    elif role is Role.SCORE:
        step.label = text(attributes, semconv.SCORE_NAME)
        step.value = number(attributes.get(semconv.SCORE_VALUE))


def _implied_role(attributes: Mapping[str, Any]) -> Role | None:
    """Infer the role from other attributes, for releases without `gen_ai.operation.name`."""
    if semconv.REQUEST_MODEL in attributes or semconv.RESPONSE_MODEL in attributes:
        return Role.MODEL
    if semconv.TOOL_NAME in attributes:
        return Role.TOOL
    if semconv.SCORE_NAME in attributes:
        return Role.SCORE
    if "agent_name" in attributes and "model_name" in attributes:  # Pydantic AI before 1.0.
        return Role.AGENT
    if semconv.AGENT_NAME in attributes and semconv.THREAD not in attributes:
        return Role.AGENT
    return Role.MODEL if count(attributes, *INPUT_TOKENS) is not None else None


def _transfer_targets(attributes: Mapping[str, Any], tool: str) -> tuple[str, ...]:
    if target := text(attributes, *_TRANSFER_TARGET):
        return () if attributes.get("gen_ai.transfer.mode") == "return_to_caller" else (target,)
    for prefix in _TRANSFER_PREFIXES:
        if tool.startswith(prefix):
            target = tool.removeprefix(prefix)
            return ("" if target == "agent" else target,)
    return ()
