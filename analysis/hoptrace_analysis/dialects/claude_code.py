"""Claude Code's own traces: one for each interaction, with no span for a sub-agent."""

import re
from collections.abc import Collection

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.dialects.agent_names import MAIN, SUBAGENT
from hoptrace_analysis.model import Placement, Role, Source, Step
from hoptrace_analysis.model.attributes import byte_size, text
from hoptrace_analysis.model.span import Span

_HOUR_NS = 3600 * 10**9
_BUILT_IN = "agent.builtin."
# The tools whose work may go on in the background, and end with a task notification.
_BACKGROUND_TOOLS = ("Agent", "Task", "SendMessage", "Bash", "PowerShell", "Monitor", "Workflow")
_NOTIFICATION = "<task-notification>"
_TASK = re.compile(r"<(task-id|tool-use-id)>([\w-]{1,100})</")
_MAX_TASKS = 32


def applies_to(scope: str, keys: Collection[str]) -> bool:
    is_like_its_spans = any(key in keys for key in ("span.type", "tool_name", "input_tokens"))
    return is_like_its_spans or "claude_code" in scope


def read(span: Span, step: Step) -> None:
    match span.name:
        case "claude_code.interaction":
            _read_interaction(span, step)
        case "claude_code.llm_request":
            _read_request(span, step)
        case "claude_code.tool":
            _read_tool(span, step)
        case "claude_code.tool.execution":
            step.role, step.label, step.placement = Role.OTHER, None, Placement.PART_OF_TOOL
            step.error = step.error or _failure(span)
        case "claude_code.tool.blocked_on_user":
            step.role, step.label, step.placement = Role.OTHER, None, Placement.PART_OF_TOOL
            if span.attributes.get("decision") == "reject":
                step.error = "permission was refused"
        case _:
            return
    step.source = Source.TELEMETRY


def _read_interaction(span: Span, step: Step) -> None:
    prompt = text(span.attributes, "user_prompt") or ""
    step.role, step.agent, step.placement = Role.AGENT, MAIN, Placement.NAMED_BY_CALLER
    step.offers = _hour_keys(span, 1)
    step.is_idle = prompt.startswith("/")  # A command that calls no model, such as `/cost`.
    if prompt != "<REDACTED>":
        step.input_size = byte_size(span.attributes, "user_prompt")
    if prompt.lstrip().startswith(_NOTIFICATION):
        step.follows = tuple(_key(span, *task) for task in _TASK.findall(prompt)[:_MAX_TASKS])


def _read_request(span: Span, step: Step) -> None:
    attributes = span.attributes
    is_raw = "gen_ai.usage.input_tokens" not in attributes
    step.role, step.error = Role.MODEL, step.error or _failure(span)
    step.request = request = usage.read_call(span, ("cached",) if is_raw else ())
    if attributes.get("cache_ttl") == "1h" and request.usage.cache_write_1h is None:
        request.usage = request.usage._replace(cache_write_1h=request.usage.cache_write)
    purpose = text(attributes, "query_source_safe") or ""
    _read_owner(span, step)
    if step.agent_id and purpose.startswith(_BUILT_IN):
        step.agent = purpose.removeprefix(_BUILT_IN)
    # `/compact` and the calls outside any interaction serve the prompt before them.
    if not step.agent_id and (purpose == "compact" or span.parent_span_id is None):
        step.follows = _hour_keys(span, 2)


def _read_tool(span: Span, step: Step) -> None:
    step.role, step.label = Role.TOOL, text(span.attributes, "tool_name") or step.label
    _read_owner(span, step)
    if step.label in _BACKGROUND_TOOLS and (call_id := text(span.attributes, "tool_use_id")):
        step.offers += (_key(span, "tool-use-id", call_id),)


def _read_owner(span: Span, step: Step) -> None:
    step.agent_id = text(span.attributes, "agent_id")
    step.agent = SUBAGENT if step.agent_id else MAIN
    if step.agent_id:
        step.placement = Placement.NAMES_ITS_AGENT
        step.offers = (_key(span, "task-id", step.agent_id),)


def _failure(span: Span) -> str | None:
    if str(span.attributes.get("success")).lower() != "false":
        return None
    return (text(span.attributes, "error", "error.type") or "error")[:500]


def _hour_keys(span: Span, hours: int) -> tuple[str, ...]:
    """A key for the whole session would have a store read all of it again for each prompt."""
    if not text(span.attributes, "session.id"):
        return ()
    return tuple(_key(span, "hour", span.start_ns // _HOUR_NS - ago) for ago in range(hours))


def _key(span: Span, kind: str, value: object) -> str:
    return f"{kind} {value} {text(span.attributes, 'session.id')}"
