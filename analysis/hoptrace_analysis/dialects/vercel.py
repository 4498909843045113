"""The Vercel AI SDK up to version 6. Later versions follow the GenAI conventions."""

from collections.abc import Collection

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Role, Step, Usage
from hoptrace_analysis.model.attributes import byte_size, count, text
from hoptrace_analysis.model.span import Span

_OPERATION = "ai.operationId"
_TURNS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return _OPERATION in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    operation = str(attributes[_OPERATION])
    if operation in _TURNS:
        step.agent = text(attributes, "ai.telemetry.functionId") or step.agent
        step.role = Role.AGENT if step.agent else Role.OTHER
        step.input_size = byte_size(attributes, "ai.prompt")
    elif operation == "ai.toolCall":
        step.role, step.label = Role.TOOL, text(attributes, "ai.toolCall.name") or span.name
    elif operation.rpartition(".")[2].startswith("do"):
        step.role, step.request = Role.MODEL, usage.read_call(span)
        if operation.endswith(".doEmbed") and (tokens := count(attributes, "ai.usage.tokens")):
            step.request.usage = Usage(tokens, 0)
