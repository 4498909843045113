"""Claude Code's own spans, and the Claude Agent SDK as traced by OpenInference."""

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Coverage, Placement, Role, Step
from hoptrace_analysis.model.attributes import parse_object, text
from hoptrace_analysis.model.span import Span

_ARGUMENTS = ("input.value", "tool.parameters", "gen_ai.tool.call.arguments", "tool_input")
_SUBAGENT_TOOLS = ("Agent", "Task")


def read(span: Span, step: Step) -> None:
    if span.name.startswith("claude_code."):
        _read_claude_code(span, step)
    elif step.role is Role.AGENT and span.name.startswith("ClaudeAgentSDK."):
        step.coverage = Coverage.OWN
        if step.agent == span.name or step.agent in _SUBAGENT_TOOLS:
            step.agent = "claude" if step.agent == span.name else step.agent
            step.placement = Placement.NAMED_BY_PARENT
    if step.role is Role.TOOL and step.label in _SUBAGENT_TOOLS:
        arguments = span.attributes | parse_object(text(span.attributes, *_ARGUMENTS))
        step.delegate = text(arguments, "subagent_type")
        # Claude Code gives a sub-agent no span of its own.
        if step.delegate and span.name == "claude_code.tool":
            step.role, step.fallback_role, step.agent = Role.AGENT, Role.TOOL, step.delegate


def _read_claude_code(span: Span, step: Step) -> None:
    if span.name == "claude_code.llm_request":
        is_raw = "gen_ai.usage.input_tokens" not in span.attributes
        step.role, step.request = Role.MODEL, usage.read_call(span, ("cached",) if is_raw else ())
    elif span.name == "claude_code.interaction":
        step.role, step.agent = Role.AGENT, "claude"
    elif span.name == "claude_code.tool":
        step.role, step.label = Role.TOOL, text(span.attributes, "tool_name") or step.label
