"""LangGraph, whose agents have no span of their own: they are the top graph's nodes."""

from typing import Any

from hoptrace_analysis.dialects.values import count, dig, record, text
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.spans import Span

_NAMESPACE = "langgraph_checkpoint_ns"
_CONTROL_FLOW = ("GraphInterrupt", "NodeInterrupt", "ParentCommand")


def read(span: Span, step: Step) -> None:
    raw = span.attributes.get("metadata")
    if raw is None:
        return
    metadata = record(raw)
    if step.error and step.error.startswith(_CONTROL_FLOW):
        step.is_paused = not step.error.startswith("ParentCommand")
        step.error = None
    namespace = text(metadata, _NAMESPACE)
    if namespace is None:
        return
    # A namespace reads "researcher:<task id>|model:<task id>", from the top graph down.
    task, _, inner = namespace.partition("|")
    node = task.rpartition(":")[0] or task
    if step.role is Role.AGENT:  # OpenInference says so of any node with "agent" in its name.
        step.role = Role.OTHER
    if node.startswith("__"):
        return
    step.agent, step.turn_key = node, task
    if not inner:
        step.stage = count(metadata, "langgraph_step")
        if span.name == node:
            step.transfers_to = _goto(span.attributes.get("output.value"))


def _goto(output: Any) -> tuple[str, ...]:
    if not isinstance(output, str) or '"goto"' not in output:
        return ()
    goto = dig(record(output), "goto")
    return tuple(node for node in (goto if isinstance(goto, list) else [goto]) if type(node) is str)
