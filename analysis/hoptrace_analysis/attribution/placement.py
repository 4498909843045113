"""Settles what only a step's neighbours can show: its agent, its caller, or that it is a call."""

from bisect import bisect_right
from collections.abc import Iterable

from hoptrace_analysis.attribution.parts import join_parts
from hoptrace_analysis.attribution.subagents import place_subagents
from hoptrace_analysis.dialects.agent_names import UNNAMED
from hoptrace_analysis.model import Placement, Role, Step

_MAX_CANDIDATES = 64
_CLOCK_SLACK_NS = 2_000_000


def place_steps(steps: list[Step]) -> bool:
    """Settle a trace's steps, given parents first. Return whether any has a new parent."""
    placed = [step for step in steps if step.placement is not None]
    if placed:
        place_subagents(steps, placed)
        join_parts(steps, placed)
    for step in placed:
        if step.placement is Placement.NAMED_BY_PARENT and step.parent and step.parent.delegate:
            step.agent = step.parent.delegate
    for parent in dict.fromkeys(s.parent for s in placed if s.placement is Placement.JOINS_SIBLING):
        _join_siblings(parent.children if parent else (s for s in steps if s.parent is None))
    if any(step.counts for step in steps):
        _infer_calls(steps)
    called = [step for step in placed if step.placement is Placement.CALLED_BY_SIBLING]
    return len(called) > 1 and _move_under_tools(called)


def _join_siblings(siblings: Iterable[Step]) -> None:
    first: Step | None = None  # Of the current turn.
    for step in siblings:
        if (
            step.placement is Placement.JOINS_SIBLING
            and first
            and step.agent in (None, first.agent)
        ):
            step.agent, step.turn_key = first.agent, first.turn_key
        elif step.placement is Placement.JOINS_SIBLING or step.role is Role.AGENT:
            first, step.agent = step, step.agent or UNNAMED
            step.turn_key = step.turn_key or f"{step.span.trace_id} {step.span.span_id}"


def _infer_calls(steps: list[Step]) -> None:
    """A span with a model and usage is a call, unless what lies beneath it accounts for them."""
    has_usage: set[Step | None] = set()
    calls_below: dict[Step | None, int] = {}
    for step in reversed(steps):  # Children first.
        counts, below = step.counts, calls_below.get(step, 0)
        is_leaf = step not in has_usage and below <= 1
        if counts and counts.model and counts.usage.is_reported and is_leaf and not counts.is_total:
            # A response that a span only passes on is no call, and takes no time.
            took_time = step.end - step.start > _CLOCK_SLACK_NS
            if step.role is Role.OTHER and (took_time or not counts.is_quoted):
                step.role, step.request, step.counts = Role.MODEL, counts, None
                step.is_inferred_call = True
        request = step.request or step.counts
        if step in has_usage or step.role is Role.AGENT or (request and any(request.usage)):
            has_usage.add(step.parent)
        calls_below[step.parent] = calls_below.get(step.parent, 0) + (below or bool(step.request))


def _move_under_tools(agents: list[Step]) -> bool:
    """Move each agent under the tool of an earlier sibling that was open all the while it ran."""
    tools = [child for agent in agents for child in agent.children if child.role is Role.TOOL]
    tools = sorted((tool for tool in tools if not tool.transfers_to), key=lambda tool: tool.start)
    parents = {agent: agent.parent for agent in agents}
    order = {agent: index for index, agent in enumerate(agents)}
    has_moved = False
    for agent in agents:
        started = bisect_right(tools, agent.start + _CLOCK_SLACK_NS, key=lambda tool: tool.start)
        callers = [
            tool
            for tool in tools[max(started - _MAX_CANDIDATES, 0) : started]
            if agent.end <= tool.end + _CLOCK_SLACK_NS
            and tool.parent in parents
            and parents[tool.parent] is agent.parent
            and order[tool.parent] < order[agent]
        ]
        if callers and agent.parent is not None:
            agent.parent.children.remove(agent)
            agent.parent = min(callers, key=lambda tool: tool.end - tool.start)
            agent.parent.children.append(agent)
            has_moved = True
    return has_moved
