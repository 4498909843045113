"""LangGraph. Its agents have no spans of their own: they are the nodes of the top graph.

Every instrumentor records LangGraph's metadata, each under different attributes.
"""

from collections.abc import Collection, Mapping
from typing import Any

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import count, parse_object, text, unquoted
from hoptrace_analysis.model.span import Span

_NAMESPACE = "langgraph_checkpoint_ns"
_JSON_METADATA_KEYS = ("metadata", "langfuse.observation.metadata")
_METADATA_PREFIXES = (
    "traceloop.association.properties.",
    "langfuse.observation.metadata.",
    "langsmith.metadata.",
    "metadata.",  # Phoenix's downloads flatten OpenInference's JSON.
)
_METADATA_KEYS = tuple(
    prefix + key for prefix in _METADATA_PREFIXES for key in (_NAMESPACE, "ls_integration")
)
_INPUT = ("input.value", "traceloop.entity.input", "langfuse.observation.input", "gen_ai.prompt")
_OUTPUT = (
    "output.value",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "gen_ai.completion",
)
_UUID_LENGTH = 32


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return any(key in keys for key in (*_METADATA_KEYS, *_JSON_METADATA_KEYS))


def read(span: Span, step: Step) -> None:
    metadata = _metadata(span.attributes)
    if not metadata:
        return
    step.session = step.session or text(metadata, "session_id", "thread_id")
    step.user = step.user or text(metadata, "user_id")
    name, agent_name = _span_name(span), text(metadata, "lc_agent_name")
    # A namespace reads "researcher:<task id>|model:<task id>", from the top graph down.
    namespace = text(metadata, _NAMESPACE) or ""
    task, _, inner = namespace.partition("|")
    node = task.rpartition(":")[0] or task
    is_prebuilt = (
        agent_name is not None or metadata.get("ls_integration") == "langchain_create_agent"
    )
    # When a prebuilt agent runs by itself, its nodes are its internals, not agents.
    is_internal_node = is_prebuilt and (node in ("model", "tools", "agent") or "." in node)
    # Instrumentors mark any node with "agent" in its name as an agent.
    if step.role is Role.AGENT and namespace:
        step.role, step.agent = Role.OTHER, None
    if (
        is_prebuilt
        and name == (agent_name or "LangGraph")
        and (inner or is_internal_node or not namespace)
    ):
        step.role, step.agent = Role.AGENT, agent_name or "agent"
    elif is_internal_node:
        step.agent = agent_name or "agent"
    elif inner:
        step.agent = node
    elif namespace and not node.startswith("__"):
        step.agent, step.turn_key = node, f"{span.trace_id} {task}"
        step.stage = count(metadata, "langgraph_step")
        if name == node:
            step.transfers_to = _goto_targets(span)
            # A task keeps its id when its graph is resumed.
            step.task = task if len(task) > len(node) + _UUID_LENGTH else None
    elif not namespace:
        step.resumes = _command(span, _INPUT, "inputs", '"resume"').get("resume") is not None


def _metadata(attributes: Mapping[str, Any]) -> dict[str, Any]:
    if any(map(attributes.__contains__, _METADATA_KEYS)):
        keys = (_NAMESPACE, "ls_integration", "langgraph_step", "lc_agent_name", "thread_id")
        pairs = (
            (key, attributes.get(prefix + key)) for prefix in _METADATA_PREFIXES for key in keys
        )
        return {key: unquoted(value) for key, value in pairs if value is not None}
    for key in _JSON_METADATA_KEYS:
        if key in attributes:
            parsed = parse_object(attributes[key])
            return parsed if _NAMESPACE in parsed or "ls_integration" in parsed else {}
    return {}


def _span_name(span: Span) -> str:
    return text(span.attributes, "traceloop.entity.name") or span.name


def _command(
    span: Span, keys: tuple[str, ...], wrapper: str, must_contain: str = ""
) -> dict[str, Any]:
    raw = text(span.attributes, *keys) or ""
    parsed = parse_object(raw) if must_contain in raw else {}
    # OpenLLMetry nests the value beside the call's keyword arguments.
    if "traceloop.span.kind" in span.attributes:
        return parse_object(parsed.get(wrapper))
    # LangSmith nests any value that is not a dict.
    if "langsmith.span.kind" in span.attributes and parsed.keys() == {wrapper[:-1]}:
        return parse_object(parsed[wrapper[:-1]])
    return parsed


def _goto_targets(span: Span) -> tuple[str, ...]:
    goto = _command(span, _OUTPUT, "outputs", '"goto"').get("goto")
    targets = [
        t.get("node") if isinstance(t, dict) else t
        for t in (goto if isinstance(goto, list) else [goto])
    ]
    return tuple(target for target in targets if type(target) is str)


def state_update(step: Step) -> dict[str, Any]:
    """The update that a node wrote to the graph's state. Empty if this is not a node's span."""
    if step.stage is None or not step.starts_turn or _span_name(step.span) != step.agent:
        return {}
    output = _command(step.span, _OUTPUT, "outputs")
    is_command = output.keys() >= {"update", "goto"}
    return parse_object(output["update"]) if is_command else output
