"""The text that a turn returned, or that a handoff carried."""

from bisect import bisect_right

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Channel, Handoff, Role, Step, Turn


def last_model_call(turn: Turn, before_ns: int) -> Step | None:
    """The turn's latest call by that time, if it was a successful model call."""
    index = bisect_right(turn.calls, before_ns, key=lambda call: call.step.start)
    call = turn.calls[index - 1] if index else None
    return call.step if call and call.request and call.step.error is None else None


def turn_result(turn: Turn) -> str | None:
    """Return a turn's output. For a framework's turn, that is its last model call's answer."""
    if turn.end_step is None:
        return None
    if not turn.end_step.from_shim and (call := last_model_call(turn, turn.end)):
        return payloads.answer_of(call).text
    return payloads.output_of(turn.end_step).text


def payload_step(handoff: Handoff) -> Step | None:
    """The step that holds a handoff's payload, or None if that is in another run."""
    return handoff.payload_step or (handoff.source if handoff.source_ref else handoff.target)


def whole_payload(handoff: Handoff, step: Step) -> str | None:
    """All that was passed, as `step` recorded it. This is what the handoff's size measures."""
    read = payloads.output_of if handoff.channel is Channel.VALUE else payloads.input_of
    return read(step).text


def passes_state(handoff: Handoff, step: Step) -> bool:
    """Whether a framework passed on its whole state. The new part of it is the sender's result."""
    is_explicit = step.from_shim or step.role is Role.SEND
    return not is_explicit and handoff.channel not in (Channel.VALUE, Channel.CALL)


def senders_result(handoff: Handoff, step: Step) -> str | None:
    """The new part of the state that a framework passed on, if the handoff is of that kind."""
    has_result = passes_state(handoff, step)
    return turn_result(handoff.source.turn) if has_result and handoff.source else None


def lacks_payload(handoff: Handoff) -> bool:
    """Whether the handoff's own run shows that none of its text was recorded."""
    step = payload_step(handoff)
    if step is None:
        return handoff.source_ref is None
    return whole_payload(handoff, step) is None and senders_result(handoff, step) is None
