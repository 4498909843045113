"""LangGraph, whose agents have no span of their own: they are the top graph's nodes.

Every instrumentor passes LangGraph's metadata on, each in its own way.
"""

from collections.abc import Collection, Mapping
from typing import Any

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import count, parse_object, text
from hoptrace_analysis.model.span import Span

_NAMESPACE = "langgraph_checkpoint_ns"
_AS_JSON = ("metadata", "langfuse.observation.metadata")
_AS_ATTRIBUTES = ("traceloop.association.properties.", "langfuse.observation.metadata.")
_MARKS = tuple(p + key for p in _AS_ATTRIBUTES for key in (_NAMESPACE, "ls_integration"))
_INPUT = ("input.value", "traceloop.entity.input", "langfuse.observation.input")
_OUTPUT = ("output.value", "traceloop.entity.output", "langfuse.observation.output")
_INTERRUPTS = ("GraphInterrupt", "NodeInterrupt")
_UUID_LENGTH = 32


def concerns(scope: str, keys: Collection[str]) -> bool:
    return any(key in keys for key in (*_MARKS, *_AS_JSON))


def read(span: Span, step: Step) -> None:
    metadata = _metadata(span.attributes)
    if not metadata:
        return
    _read_control_flow(span, step)
    step.session = step.session or text(metadata, "thread_id")
    name, named = _name(span), text(metadata, "lc_agent_name")
    # A namespace reads "researcher:<task id>|model:<task id>", from the top graph down.
    namespace = text(metadata, _NAMESPACE) or ""
    task, _, inner = namespace.partition("|")
    node = task.rpartition(":")[0] or task
    is_prebuilt = named is not None or metadata.get("ls_integration") == "langchain_create_agent"
    # A prebuilt agent that runs by itself has only its own workings for nodes.
    is_working = is_prebuilt and (node in ("model", "tools", "agent") or "." in node)
    if step.role is Role.AGENT and namespace:  # As is said of any node with "agent" in its name.
        step.role, step.agent = Role.OTHER, None
    if is_prebuilt and name == (named or "LangGraph") and (inner or is_working or not namespace):
        step.role, step.agent = Role.AGENT, named or "agent"
    elif is_working:
        step.agent = named or "agent"
    elif inner:
        step.agent = node
    elif namespace and not node.startswith("__"):
        step.agent, step.turn_key = node, f"{span.trace_id} {task}"
        step.stage = count(metadata, "langgraph_step")
        if name == node:
            step.transfers_to = _goto(span)
            # A task keeps its id when its graph is resumed.
            step.task = task if len(task) > len(node) + _UUID_LENGTH else None
    elif not namespace:
        step.resumes = _command(span, _INPUT, "inputs", '"resume"').get("resume") is not None


def _metadata(attributes: Mapping[str, Any]) -> dict[str, Any]:
    if any(map(attributes.__contains__, _MARKS)):
        keys = (_NAMESPACE, "ls_integration", "langgraph_step", "lc_agent_name", "thread_id")
        pairs = ((key, attributes.get(p + key)) for p in _AS_ATTRIBUTES for key in keys)
        return {key: value for key, value in pairs if value is not None}
    for key in _AS_JSON:
        if key in attributes:
            found = parse_object(attributes[key])
            return found if _NAMESPACE in found or "ls_integration" in found else {}
    return {}


def _name(span: Span) -> str:
    return text(span.attributes, "traceloop.entity.name") or span.name


def _read_control_flow(span: Span, step: Step) -> None:
    """An interrupt is an exception, which only some instrumentors know not to call an error."""
    raised = [str(event["attributes"].get("exception.type")) for event in span.events]
    kinds = [step.error or "", *(kind.rpartition(".")[2] for kind in raised)]
    step.is_paused = any(kind.startswith(_INTERRUPTS) for kind in kinds)
    if step.is_paused or any(kind.startswith("ParentCommand") for kind in kinds):
        step.error = None


def _command(span: Span, keys: tuple[str, ...], wrapper: str, sign: str = "") -> dict[str, Any]:
    raw = text(span.attributes, *keys) or ""
    found = parse_object(raw) if sign in raw else {}
    # OpenLLMetry puts it beside the call's keyword arguments.
    return parse_object(found.get(wrapper)) if "traceloop.span.kind" in span.attributes else found


def _goto(span: Span) -> tuple[str, ...]:
    goto = _command(span, _OUTPUT, "outputs", '"goto"').get("goto")
    targets = [
        t.get("node") if isinstance(t, dict) else t
        for t in (goto if isinstance(goto, list) else [goto])
    ]
    return tuple(target for target in targets if type(target) is str)


def state_update(step: Step) -> dict[str, Any]:
    """What a node wrote to the graph's state, if this is its span and holds that."""
    if step.stage is None or not step.starts_turn or _name(step.span) != step.agent:
        return {}
    output = _command(step.span, _OUTPUT, "outputs")
    is_command = output.keys() >= {"update", "goto"}
    return parse_object(output["update"]) if is_command else output
