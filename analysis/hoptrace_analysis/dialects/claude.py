"""The Claude Agent SDK as traced by OpenInference, and any tool that starts its sub-agents."""

from hoptrace_analysis.model import Coverage, Placement, Role, Step
from hoptrace_analysis.model.attributes import parse_object, text
from hoptrace_analysis.model.span import Span

_ARGUMENTS = ("input.value", "tool.parameters", "gen_ai.tool.call.arguments", "tool_input")
_SUBAGENT_TOOLS = ("Agent", "Task")


def read(span: Span, step: Step) -> None:
    if step.role is Role.AGENT and span.name.startswith("ClaudeAgentSDK."):
        step.coverage = Coverage.OWN
        if step.agent == span.name or step.agent in _SUBAGENT_TOOLS:
            step.agent = "claude" if step.agent == span.name else step.agent
            step.placement = Placement.NAMED_BY_PARENT
    elif step.role is Role.TOOL and step.label in _SUBAGENT_TOOLS:
        arguments = span.attributes | parse_object(text(span.attributes, *_ARGUMENTS))
        step.delegate = text(arguments, "subagent_type")
