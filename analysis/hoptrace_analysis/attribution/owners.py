"""Finds a run's turns, and assigns each step to one of them."""

from bisect import bisect_right
from collections import defaultdict

from hoptrace_analysis.attribution.sources import merge_sources
from hoptrace_analysis.model import Role, Run, Step, Turn
from hoptrace_analysis.model.span import Kind

_WORK = (Role.AGENT, Role.MODEL, Role.TOOL)
_RECEIVERS = (Role.AGENT, Role.RECEIVE, Role.PROCESS)
_UNTIMED = (Role.SCORE, Role.SETUP)


def find_owners(run: Run) -> None:
    turns_by_key: dict[object, Turn] = {}
    sent_on_behalf = []
    if len(run.traces) > 1 and any(trace.roots[0].has_own_tracer for trace in run.traces[1:]):
        _drop_repeated_work(run)
    if stand_ins := [step for step in run.steps if step.fallback_role is not None]:
        _resolve_stand_ins(run, stand_ins)
    if len(run.traces) > 1:
        merge_sources(run)
    for step in run.steps:
        if step.children or step.is_idle:
            _refine_role(step)
        parent = step.parent
        step.is_detached = parent is not None and _is_detached(step, parent)
        enclosing = run.unowned if parent is None or step.is_detached else parent.turn
        if step.sender is not None and step.sender != enclosing.agent:
            step.turn = enclosing  # For its children. It moves once every turn is known.
            sent_on_behalf.append(step)
            continue
        step.turn = _turn_of(step, enclosing, turns_by_key, run)
        step.turn.steps.append(step)
    for turn in run.turns:
        _set_times(turn)
    if sent_on_behalf:
        _assign_to_senders(run, sent_on_behalf)
    run.turns.sort(key=lambda turn: (turn.start, turn.depth))
    timed = [step for step in run.steps if step.role not in _UNTIMED] or run.steps
    run.start = run.unowned.start = min(step.start for step in timed)
    run.end = run.unowned.end = max(step.end for step in timed)


def _assign_to_senders(run: Run, sends: list[Step]) -> None:
    """Give each message to the latest turn of the agent that it is from, or else to a new turn."""
    by_agent: dict[str | None, list[Turn]] = defaultdict(list)
    for turn in sorted(run.turns, key=lambda turn: turn.start):
        by_agent[turn.agent].append(turn)
    for send in sorted(sends, key=lambda step: step.start):
        turns = by_agent[send.sender]
        index = bisect_right(turns, send.start, key=lambda turn: turn.start)
        if not index:
            caller = send.turn if send.turn.start_step else None
            turn = Turn(
                send.sender or "", send, caller, send.turn.depth + 1, send.start, send.end, send
            )
            turns.insert(0, turn)
            run.turns.append(turn)
        send.turn = turns[max(index - 1, 0)]
        send.turn.steps.append(send)


def _drop_repeated_work(run: Run) -> None:
    """Where two tracers have each recorded a turn or a tool call, keep the first one's."""
    seen: dict[tuple[Role, str | None], list[Step]] = defaultdict(list)
    for step in run.steps:
        if step.role in (Role.AGENT, Role.TOOL):
            namesakes = seen[step.role, step.agent if step.role is Role.AGENT else step.label]
            if step.has_own_tracer and any(_repeats(step, other) for other in namesakes):
                step.role, step.agent, step.label, step.error = Role.OTHER, None, None, None
                step.fallback_role, step.turn_key, step.transfers_to = None, None, ()
            elif step.span.trace_id == run.id:
                namesakes.append(step)


def _repeats(step: Step, other: Step) -> bool:
    overlap = step.start <= other.end and other.start <= step.end
    return overlap and step.span.scope != other.span.scope and step.ref[0] != other.ref[0]


def _resolve_stand_ins(run: Run, stand_ins: list[Step]) -> None:
    """Decide the role of spans that have a fallback role.

    A stand-in for an agent is needed only if there are model calls under it. A stand-in for a model
    call is needed only if there are none.
    """
    real_agents = (
        step for step in run.steps if step.role is Role.AGENT and step.fallback_role is None
    )
    # A stand-in's name may have been written by a model, in different case.
    spellings = {step.agent.casefold(): step.agent for step in real_agents if step.agent}
    for step in reversed(stand_ins):
        if _has_own_calls(step) == (step.role is Role.AGENT):
            step.agent = step.agent and spellings.get(step.agent.casefold(), step.agent)
        elif step.fallback_role is not None:
            step.counts = step.counts or step.request
            step.role, step.request, step.agent = step.fallback_role, None, None
            step.turn_key = None


def _has_own_calls(step: Step) -> bool:
    stack = list(step.children)
    while stack:
        descendant = stack.pop()
        if descendant.role is Role.MODEL:
            return True
        if descendant.role is not Role.AGENT:
            stack += descendant.children
    return False


def _refine_role(step: Step) -> None:
    """Correct the roles that depend on a step's children."""
    if step.is_idle and not step.children:
        step.role = Role.SETUP
    elif step.role is Role.RECEIVE and any(
        child.role in _WORK and child.start < step.end for child in step.children
    ):
        step.role = Role.PROCESS
    elif (
        step.role is Role.TOOL
        and not step.from_shim
        and not step.transfers_to
        and any(
            child.role is Role.TOOL and child.from_shim and child.label == step.label
            for child in step.children
        )
    ):
        step.role, step.label = Role.OTHER, None  # A library and the shim both traced the call.


def _is_detached(step: Step, parent: Step) -> bool:
    if step.role not in _RECEIVERS:
        return False
    return parent.role is Role.SEND or any(link.ref == parent.ref for link in step.links)


def _turn_of(step: Step, enclosing: Turn, turns_by_key: dict[object, Turn], run: Run) -> Turn:
    if step.agent is None or step.role in _UNTIMED:
        return enclosing
    key: object = step.turn_key
    if key is None and step.role is not Role.AGENT:
        if enclosing is not run.unowned:
            return enclosing
        # The agent's own span is missing, but this span names the agent.
        key = (step.agent, step.span.trace_id, step.span.parent_span_id)
    if turn := turns_by_key.get(key):
        return turn
    if _is_same_invocation(step, enclosing):
        turn = enclosing
    else:
        caller = None if enclosing is run.unowned else enclosing
        turn = Turn(step.agent, step, caller, enclosing.depth + 1)
        run.turns.append(turn)
    if key is not None:
        turns_by_key[key] = turn
    return turn


def _is_same_invocation(step: Step, enclosing: Turn) -> bool:
    """Whether two instrumentations, or a client and its server, report the same turn."""
    start_step = enclosing.start_step
    if start_step is None or enclosing.agent != step.agent:
        return False
    is_remote = start_step.span.kind == Kind.CLIENT and step.span.kind != Kind.CLIENT
    return is_remote or start_step.span.scope != step.span.scope


def _set_times(turn: Turn) -> None:
    start_step = turn.start_step
    assert start_step is not None
    if start_step.role is Role.AGENT:
        spans = [step for step in turn.steps if step.role is Role.AGENT]
    else:
        spans = [step for step in turn.steps if step.role not in _UNTIMED]
    turn.start = min(step.start for step in spans)
    turn.end_step = max(spans, key=lambda step: step.end)
    turn.end = turn.end_step.end
