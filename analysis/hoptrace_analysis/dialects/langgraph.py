"""LangGraph. Its agents have no spans of their own: they are the nodes of the top graph.

Every instrumentor records LangGraph's metadata, each under different attributes.
"""

from collections.abc import Collection, Mapping
from typing import Any

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import count, dig, parse_json, parse_object, text, unquoted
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
_PATH_KEYS = ("metadata", "langgraph_path", "langgraph_triggers")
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
    is_wanted = must_contain in (text(span.attributes, *keys) or "")
    return parse_object(_recorded(span, keys, wrapper)) if is_wanted else {}


def _recorded(span: Span, keys: tuple[str, ...], wrapper: str) -> Any:
    parsed = parse_json(text(span.attributes, *keys))
    # OpenLLMetry nests the value beside the call's keyword arguments.
    if "traceloop.span.kind" in span.attributes:
        return dig(parsed, wrapper)
    # LangSmith nests any value that is not a dict.
    is_nested = isinstance(parsed, dict) and parsed.keys() == {wrapper[:-1]}
    if is_nested and "langsmith.span.kind" in span.attributes:
        inner = parsed[wrapper[:-1]]
        return inner if isinstance(inner, list | dict) else parsed
    return parsed


def _goto_targets(span: Span) -> tuple[str, ...]:
    goto = _command(span, _OUTPUT, "outputs", '"goto"').get("goto")
    targets = [
        t.get("node") if isinstance(t, dict) else t
        for t in (goto if isinstance(goto, list) else [goto])
    ]
    return tuple(target for target in targets if type(target) is str)


def is_node(step: Step) -> bool:
    return step.stage is not None and step.starts_turn and _span_name(step.span) == step.agent


def state_update(step: Step) -> dict[str, Any]:
    """The update that a node wrote to the graph's state. Empty if this is not a node's span."""
    if not is_node(step):
        return {}
    output = _recorded(step.span, _OUTPUT, "outputs")
    update: dict[str, Any] = {}
    for each in map(parse_object, output if isinstance(output, list) else [output]):
        is_command = each.keys() >= {"update", "goto"}
        for key, value in (parse_object(each["update"]) if is_command else each).items():
            are_lists = isinstance(value, list) and isinstance(update.get(key), list)
            update[key] = update[key] + value if are_lists else value
    return update


def unnamed_update(node: Step) -> str | None:
    """OpenInference records an update of one key to a text as only that text."""
    recorded = text(node.span.attributes, "output.value")
    return recorded if parse_json(recorded) is None else None


def state_received(node: Step) -> dict[str, Any]:
    """Empty for a node that was started by `Send`, whose input is not the state."""
    labels = (value for key, value in node.span.attributes.items() if key.endswith(_PATH_KEYS))
    is_sent = any("__pregel_push" in str(label) for label in labels)
    return {} if is_sent else _command(node.span, _INPUT, "inputs")


def state_returned(graph: Step) -> dict[str, Any]:
    return {} if graph.error else _command(graph.span, _OUTPUT, "outputs")
