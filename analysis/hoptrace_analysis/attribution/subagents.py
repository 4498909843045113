"""Finds the turns and the names of agents that their spans identify only by an id."""

from collections import defaultdict

from hoptrace_analysis.dialects.agent_names import SUBAGENT
from hoptrace_analysis.model import Placement, Role, Step, Trace

_BY_ID = (Placement.NAMES_ITS_AGENT, Placement.NAMED_BY_CALLER)


def place_subagents(steps: list[Step], placed: list[Step]) -> None:
    """Settle a trace's steps, given parents first."""
    if not any(step.placement in _BY_ID for step in placed):
        return
    # For each step: the id of the agent at work in it, and the name of one that it would start.
    contexts: dict[Step | None, tuple[str | None, str | None]] = {None: (None, None)}
    names: dict[str | None, str | None] = {}
    members: dict[tuple[str | None, str | None], list[Step]] = defaultdict(list)
    for step in steps:
        owner_id, delegate = contexts[step.parent]
        if step.placement is Placement.NAMED_BY_CALLER:
            step.agent = (step.agent_id and names.get(step.agent_id)) or delegate or step.agent
            names[step.agent_id] = step.agent
        elif step.placement is Placement.NAMES_ITS_AGENT and step.agent_id != owner_id:
            step.agent = delegate or step.agent
            members[step.span.parent_span_id, step.agent_id].append(step)
        inherited = delegate if step.role is Role.OTHER else None
        contexts[step] = step.agent_id or owner_id, step.delegate or inherited
    turns_by_parent: dict[Step | None, list[list[Step]]] = defaultdict(list)
    for (parent_id, agent_id), work in members.items():
        name = next((step.agent for step in work if step.agent != SUBAGENT), SUBAGENT)
        for step in work:
            step.agent, step.turn_key = name, f"{step.span.trace_id} {parent_id} {agent_id}"
        turns_by_parent[work[0].parent].append(work)
    for parent, (work, *others) in turns_by_parent.items():
        if parent and parent.placement is Placement.PART_OF_TOOL and not others:
            _stand_in(parent, work)


def _stand_in(host: Step, work: list[Step]) -> None:
    """Let the span that started an agent be its turn. An agent in the background outlasts it."""
    first = work[0]
    host.role, host.agent = Role.AGENT, first.agent
    host.agent_id, host.turn_key = first.agent_id, first.turn_key
    host.end = max(host.end, *(step.end for step in work))


def name_resumed_agents(traces: list[Trace]) -> None:
    """An agent's name may be only where it was first started, which can be in another run."""
    steps = [step for trace in traces for step in trace.sourced if step.agent_id]
    unnamed = [step for step in steps if step.agent == SUBAGENT]
    if not unnamed:
        return
    steps.sort(key=lambda step: (step.start, step.ref), reverse=True)
    # Only traces that share a key are sure to be attributed together.
    names = {step.agent_id: step.agent for step in steps if step.offers and step.agent != SUBAGENT}
    for step in unnamed:
        step.agent = names.get(step.agent_id, SUBAGENT)


def keys_of_unnamed(traces: list[Trace]) -> set[str]:
    """The keys that find the other traces of the agents that have no name in these."""
    steps = (step for trace in traces for step in trace.sourced)
    return {key for step in steps if step.agent == SUBAGENT for key in step.offers}
