"""Finds the turns, and gives each step to one."""

from hoptrace_analysis.model import Role, Run, Step, Turn
from hoptrace_analysis.model.span import Kind

_WORK = (Role.AGENT, Role.MODEL, Role.TOOL)
_RECEIVERS = (Role.AGENT, Role.RECEIVE, Role.PROCESS)
_UNTIMED = (Role.SCORE, Role.SETUP)


def find_owners(run: Run) -> None:
    keyed: dict[object, Turn] = {}
    if stand_ins := [step for step in run.steps if step.fallback_role is not None]:
        _settle_stand_ins(run, stand_ins)
    for step in run.steps:
        _settle_role(step)
        parent = step.parent
        step.is_detached = parent is not None and _is_handed_over(step, parent)
        around = run.unowned if parent is None or step.is_detached else parent.turn
        step.turn = _turn_of(step, around, keyed, run)
        step.turn.steps.append(step)
    for turn in run.turns:
        _set_extent(turn)
    run.turns.sort(key=lambda turn: (turn.start, turn.depth))
    timed = [step for step in run.steps if step.role not in _UNTIMED] or run.steps
    run.start = run.unowned.start = min(step.start for step in timed)
    run.end = run.unowned.end = max(step.end for step in timed)


def _settle_stand_ins(run: Run, stand_ins: list[Step]) -> None:
    """A span stands in for an agent if it has calls of its own, and for a call if it has none."""
    real = (step for step in run.steps if step.role is Role.AGENT and step.fallback_role is None)
    # A model may have spelled the name that a stand-in goes by.
    spellings = {step.agent.casefold(): step.agent for step in real if step.agent}
    for step in reversed(stand_ins):
        if _has_own_calls(step) == (step.role is Role.AGENT):
            step.agent = step.agent and spellings.get(step.agent.casefold(), step.agent)
        elif step.fallback_role is not None:
            step.role, step.request, step.agent = step.fallback_role, None, None


def _has_own_calls(step: Step) -> bool:
    stack = list(step.children)
    while stack:
        below = stack.pop()
        if below.role is Role.MODEL:
            return True
        if below.role is not Role.AGENT:
            stack += below.children
    return False


def _settle_role(step: Step) -> None:
    """What only a step's children can tell."""
    if step.is_idle and not step.children:
        step.role = Role.SETUP
    elif step.role is Role.RECEIVE and any(
        child.role in _WORK and child.start < step.end for child in step.children
    ):
        step.role = Role.PROCESS


def _is_handed_over(step: Step, parent: Step) -> bool:
    if step.role not in _RECEIVERS:
        return False
    return parent.role is Role.SEND or any(link.ref == parent.ref for link in step.links)


def _turn_of(step: Step, around: Turn, keyed: dict[object, Turn], run: Run) -> Turn:
    if step.agent is None or step.role in _UNTIMED:
        return around
    key: object = step.turn_key
    if key is None and step.role is not Role.AGENT:
        if around is not run.unowned:
            return around
        # The agent's own span is missing, but its work names it.
        key = (step.agent, step.span.trace_id, step.span.parent_span_id)
    if turn := keyed.get(key):
        return turn
    if _is_second_view(step, around):
        turn = around
    else:
        caller = None if around is run.unowned else around
        turn = Turn(step.agent, step, caller, around.depth + 1)
        run.turns.append(turn)
    if key is not None:
        keyed[key] = turn
    return turn


def _is_second_view(step: Step, around: Turn) -> bool:
    """Whether two instrumentations, or a client and its server, report one invocation."""
    head = around.start_step
    if head is None or around.agent != step.agent:
        return False
    is_remote = head.span.kind == Kind.CLIENT and step.span.kind != Kind.CLIENT
    return is_remote or head.span.scope != step.span.scope


def _set_extent(turn: Turn) -> None:
    head = turn.start_step
    assert head is not None
    if head.role is Role.AGENT:
        spans = [step for step in turn.steps if step.role is Role.AGENT]
    else:
        spans = [step for step in turn.steps if step.role not in _UNTIMED]
    turn.start = min(step.start for step in spans)
    turn.end_step = max(spans, key=lambda step: step.end)
    turn.end = turn.end_step.end
