"""A run's question and its final answer, as plain text.

Both are read from the outermost step that recorded them, since code around a model may add to the
question and may replace the answer.
"""

from hoptrace_analysis.content import (
    answers,
    chat,
    payloads,
    prompt_notes,
    reprs,
    results,
    step_values,
)
from hoptrace_analysis.content import exchange_values as values
from hoptrace_analysis.content.turn_payloads import turn_returned
from hoptrace_analysis.model import Role, Run, Step, Turn
from hoptrace_analysis.model.span import ABRIDGED

# How much of the user's message the note on an abridged span keeps.
_NOTED_CHARS = 300


def question_of(run: Run) -> str | None:
    """What the run was asked: the user's newest message, without instructions or history.

    None if that was not recorded or has expired. If only an abridged prompt holds it, this is at
    most its start, unless the prompt of `question_call` has been restored.
    """
    return given_question(run) or inferred_question(run)


def given_question(run: Run) -> str | None:
    """The question, if the input of the first turn or of a step around it holds one."""
    texts = (values.question_in(payloads.input_of(step).text) for step in _entry_steps(run))
    return next(filter(None, texts), None)


def inferred_question(run: Run) -> str | None:
    """The question in the first prompt, or else the arguments that the run began with."""
    if text := _prompted_question(run):
        return text
    exact = (step for step in _entry_steps(run) if step.from_shim)
    return next(filter(None, (values.arguments_in(payloads.input_of(s).text) for s in exact)), None)


def question_call(run: Run) -> Step | None:
    """The model call whose prompt is the only record of the question, if there is one."""
    return None if given_question(run) else first_prompt_step(run)


def first_prompt_step(run: Run) -> Step | None:
    call = _first_model_call(run)
    return call and prompt_notes.prompt_step(call)


def answer_of(run: Run) -> str | None:
    """What the run returned. It is empty if the run returned empty text.

    None if the run failed or waits to be resumed, or if the answer was not recorded or has expired.
    The answer of an incomplete run is the last that has arrived.
    """
    if run.status in ("error", "paused"):
        return None
    turn = answering_turn(run)
    if turn.failure or (turn.end_step and not turn.end_step.span.end_ns):
        return None
    around = _enclosing(turn.end_step or results.final_call(turn))
    return returned_by(turn, around, is_last=not _has_later_output(run, turn))


def returned_by(turn: Turn, steps: list[Step], is_last: bool = True) -> str | None:
    """The output of the first of these steps that has one, or else the turn's last words."""
    call = results.final_call(turn)
    said = answers.answer_of(call) if call else None
    last_words = said.text.strip() if said and not said.requests else ""
    for step in steps:
        output = payloads.output_of(step)
        if output.text is None and output.digest:
            return None  # It returned something, which may not be what the model said.
        returned = turn_returned(turn) if step is turn.end_step else step_values.returned(step)
        text = values.answer_in(returned, last_words if is_last else None, step.from_shim)
        if (
            text
            and text.endswith(reprs.CUT)
            and last_words.startswith(text.removesuffix(reprs.CUT))
        ):
            return last_words  # The emitter cut the result short.
        if text is not None:
            return text
    return last_words or None


def answering_turn(run: Run) -> Turn:
    """The outermost turn that ended last, or the first if it received the others' replies."""
    outermost = [turn for turn in run.turns if turn.caller is None]
    # A worker may still be tidying up after the agent that sent it work has returned.
    entry = outermost[0] if outermost else None
    if entry and entry.end_step and entry.end_step.from_shim and _has_waited_for_others(entry):
        return entry
    return max(reversed(outermost or run.turns), key=lambda turn: turn.end, default=run.unowned)


def _has_waited_for_others(turn: Turn) -> bool:
    sent_ns = min((step.start for step in turn.steps if step.role is Role.SEND), default=turn.end)
    return any(s.role is Role.RECEIVE and s.links and s.start > sent_ns for s in turn.steps)


def _has_later_output(run: Run, turn: Turn) -> bool:
    """Whether something ran after the turn, such as a guardrail, and may have had the last word."""
    later = (step for step in run.steps if step.start >= turn.end and step.role is Role.OTHER)
    return any((payloads.output_of(step).text or "").startswith("{") for step in later)


def _prompted_question(run: Run) -> str | None:
    call = _first_model_call(run)
    if call is None:
        return None
    step = prompt_notes.prompt_step(call)
    if ABRIDGED in step.span.attributes:
        return _noted_question(call.turn)
    return values.newest_request(chat.prompt(step))


def _entry_steps(run: Run) -> list[Step]:
    """The start of the first turn, and the steps around it and around any earlier model call."""
    first = run.turns[0].start_step if run.turns else None
    call = _first_model_call(run)
    if call and (first is None or (call.turn is run.unowned and call.start < first.start)):
        return [*_enclosing(call), *_enclosing(first)]
    return _enclosing(first or run.traces[0].roots[0])


def _enclosing(step: Step | None) -> list[Step]:
    """The step and those around it, outermost first, without model calls."""
    steps = []
    while step:
        if step.request is None and step.role not in (Role.MODEL, Role.COPY):
            steps.append(step)
        step = step.parent
    return steps[::-1]


def _first_model_call(run: Run) -> Step | None:
    calls = (call.step for call in run.calls if call.request)
    return next((step for step in calls if not answers.is_embedding(step)), None)


def _noted_question(turn: Turn) -> str | None:
    """A call that only asks for tools has no note of the question, but the next call may."""
    for call in (call.step for call in turn.calls if call.request):
        if question := prompt_notes.sources_of(prompt_notes.prompt_step(call)).question:
            return question.strip() + ("…" if len(question) >= _NOTED_CHARS else "")
        if not answers.answer_of(call).requests:
            break
    return None
