"""What came back to each turn: the results of its tools, its code and its delegates."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from hoptrace_analysis.content import answers, payloads, tools
from hoptrace_analysis.model import Call, Result, Role, Run, Step, Turn


def collect_results(run: Run) -> None:
    """Set each turn's `results`."""
    found: dict[Turn, list[Result]] = defaultdict(list)
    wrappers = set()  # Tools that only run another agent.
    for turn in run.turns:
        if turn.caller and turn.start_step and turn.end_step and turn.continues is None:
            wrappers.add(_enclosing_tool(turn.start_step, turn.caller))
            error = turn.failure.error if turn.failure else None
            asked_by = request_behind(turn.caller, turn.start, turn.agent)
            task = answers.input_text(turn.start_step) or ""
            result = Result(
                turn.end_step, turn.agent, task, turn_answer(turn), error, asked_by, True
            )
            found[turn.caller].append(result)
    for call in run.calls:
        step = call.step
        if call.request is not None:
            found[step.turn] += _code_result(step)
        elif step not in wrappers and not step.transfers_to:
            found[step.turn].append(_tool_result(step))
    for turn, results in found.items():
        turn.results = sorted(results, key=lambda result: result.step.end)


def final_call(turn: Turn) -> Step | None:
    """The turn's last model call, if that succeeded."""
    calls = (call.step for call in reversed(turn.calls) if _is_agents_own(call))
    call = next((step for step in calls if not answers.is_embedding(step)), None)
    return call if call and call.error is None else None


def turn_answer(turn: Turn) -> str | None:
    """What a turn answered: its model's last words, or what it returned if those were a request."""
    call = final_call(turn)
    answer = answers.answer_of(call) if call else None
    returned = answers.output_text(turn.end_step) if turn.end_step else None
    if answer is None or (returned and turn.end_step and turn.end_step.from_shim):
        return returned
    if call and (answer.requests or ran_code(call)):
        return returned or answers.whole_text(answer)
    return answer.text or returned


def request_behind(turn: Turn, at_ns: int, tool: str | None) -> Step | None:
    """The model call that asked for the tool or the delegate that started at this time."""
    index = bisect_right(turn.calls, at_ns, key=lambda call: call.step.start)
    earlier = (turn.calls[i] for i in range(index - 1, max(index - 50, -1), -1))
    call = next((call.step for call in earlier if _is_agents_own(call)), None)
    if call is None or call.error is not None:
        return None
    answer = answers.answer_of(call)
    is_asked = answer.requests or answers.has_code(answer) or (tool and tool in answer.text)
    return call if is_asked else None


def ran_code(call: Step) -> Step | None:
    """The step of a code-writing agent that made this model call and then ran its code."""
    step = call.parent
    if step is None or step.role is not Role.OTHER or step.turn is not call.turn:
        return None
    if step.turn.start_step is None or not answers.has_code(answers.answer_of(call)):
        return None
    if sum(child.role is Role.MODEL for child in step.children) != 1:
        return None
    has_called = any(child.role in (Role.TOOL, Role.AGENT) for child in step.children)
    if has_called or tools.works_in_steps(step.turn.start_step):
        return step
    # A step that only returns the model's answer, or the code in it, has not run that code.
    output = answers.plain(payloads.output_of(step).text or "")
    line = max(answers.code_in(answers.answer_of(call).text).splitlines(), key=len, default="")
    has_run = (output or step.error) and line.strip() not in output
    return step if has_run else None


def _is_agents_own(call: Call) -> bool:
    """Whether it is a model call, and not one that a tool made, as to read a file."""
    turn = call.step.turn
    tool = _enclosing_tool(call.step, turn) if call.request else None
    is_in_tool = tool is not None and tool.turn is turn and tool is not turn.start_step
    return call.request is not None and not is_in_tool


def _tool_result(step: Step) -> Result:
    name = step.label or step.span.name
    asked_by = request_behind(step.turn, step.start, name)
    request = answers.input_text(step) or ""
    text = answers.output_text(step)
    if text is None and name == tools.ANSWER_TOOL and step.error is None:
        text = request or None  # It returns its argument, which some emitters do not record again.
    return Result(step, name, request, text, step.error, asked_by)


def _code_result(call: Step) -> Iterator[Result]:
    if step := ran_code(call):
        code = answers.answer_of(call).text
        yield Result(step, "its code", code, answers.output_text(step) or "", step.error, call)


def _enclosing_tool(step: Step, caller: Turn) -> Step | None:
    parent = step.parent
    while parent and parent.turn is caller and parent.role is not Role.TOOL:
        parent = parent.parent
    return parent
