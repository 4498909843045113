"""Codex's own traces, which follow its functions. One model call is spread over several spans."""

from collections.abc import Collection
from dataclasses import replace

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.dialects.agent_names import MAIN, SUBAGENT
from hoptrace_analysis.model import Coverage, Placement, Role, Source, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_TURNS = ("session_task.turn", "session_task.review", "session_task.compact")
_UNCACHED = "codex.turn.token_usage.non_cached_input_tokens"
_REQUEST_EVENTS = ("codex.api_request", "codex.websocket_request")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    # The scope is the name of the client, and an application that embeds Codex gives its own.
    if scope.startswith("hoptrace"):
        return False
    has_its_keys = "turn_id" in keys or any(key.startswith(("codex.", "cell.")) for key in keys)
    return has_its_keys or "codex" in scope.lower()


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if span.name in _TURNS:
        _read_turn(span, step)
    elif span.name == "try_run_sampling_request":
        step.role, step.request = Role.MODEL, usage.read_call(span)
        step.placement, step.source = Placement.ATTEMPT, Source.TELEMETRY
    elif span.name == "handle_responses" and "gen_ai.usage.input_tokens" in attributes:
        step.role, step.request = Role.MODEL, usage.read_call(span)
        step.placement, step.source = Placement.PART_OF_CALL, Source.TELEMETRY
    elif attributes.get("codex.tool.phase") == "dispatch":
        name = text(attributes, "tool_name") or span.name
        step.role, step.label = Role.TOOL, name.removeprefix("collaboration")
        step.delegate, step.source = SUBAGENT, Source.TELEMETRY
        if str(attributes.get("aborted")).lower() == "true":
            step.error = step.error or "aborted"
    elif attributes.get("codex.op") == "inter_agent_communication":
        step.delegate = SUBAGENT
    elif span.name.startswith("code_mode."):
        step.session = None  # It is the script engine's, and not the user's.
    elif span.events:
        _read_outcome(span, step)


def _read_turn(span: Span, step: Step) -> None:
    step.role, step.agent, step.coverage = Role.AGENT, MAIN, Coverage.OWN
    step.placement, step.source = Placement.NAMED_BY_CALLER, Source.TELEMETRY
    step.agent_id = step.conversation = text(span.attributes, "thread.id")
    step.turn_id = text(span.attributes, "turn.id")
    # Its count of uncached input has the cache's writes in it, which no other emitter's does.
    counted = {key: value for key, value in span.attributes.items() if key != _UNCACHED}
    counts = usage.read_call(replace(span, attributes=counted))
    step.counts = counts if any(counts.usage) else None


def _read_outcome(span: Span, step: Step) -> None:
    """Requests are retried within one span, so only the last event tells how it ended."""
    for last in (event["attributes"] for event in reversed(span.events)):
        if last.get("event.name") in _REQUEST_EVENTS:
            if error := text(last, "error.message"):
                step.error, step.placement = error[:500], Placement.PART_OF_CALL
            return
        if last.get("event.name") == "codex.tool_result":
            if str(last.get("success")).lower() == "false":
                step.error, step.placement = step.error or "failed", Placement.PART_OF_TOOL
            elif last.get("tool_name") == "wait_agent":
                step.role = Role.JOIN
            return
