"""The text that a turn returned, or that a handoff carried."""

from bisect import bisect_right

from hoptrace_analysis.content import chat, payloads, reprs, step_values
from hoptrace_analysis.content.decoding import without_empty
from hoptrace_analysis.content.message_formats import as_text
from hoptrace_analysis.model import Channel, Handoff, Role, Step, Turn
from hoptrace_analysis.model.attributes import dig, parse_json

_WORKFLOW_EVENTS = ("AgentInput", "AgentSetup", "AgentOutput", "ToolCall", "ToolCallResult")


def last_model_call(turn: Turn, before_ns: int) -> Step | None:
    """The turn's latest call by that time, if it was a successful model call."""
    index = bisect_right(turn.calls, before_ns, key=lambda call: call.step.start)
    call = turn.calls[index - 1] if index else None
    return call.step if call and call.request and call.step.error is None else None


def turn_returned(turn: Turn) -> str | None:
    """All that a turn returned. None if its span does not say."""
    step = turn.end_step
    if step is None or step.role in (Role.MODEL, Role.COPY):
        return None
    text = step_values.returned(step)
    if step.from_shim or text is None:
        return text
    # A LlamaIndex turn may end with the input of the next, and a failed one with a placeholder.
    if dig(parse_json(text), "type") in _WORKFLOW_EVENTS or (turn.failure and text == "{}"):
        return None
    words = last_words(turn) if text.endswith(reprs.CUT) else None
    return words if words and words.startswith(text.removesuffix(reprs.CUT)) else text


def last_words(turn: Turn) -> str | None:
    """The model's answer with which a framework's turn ended. Its code may have replaced that."""
    if turn.end_step is None or turn.end_step.from_shim or turn.failure:
        return None
    call = last_model_call(turn, turn.end)
    return (
        "\n".join(filter(None, (each.text for each in chat.answer(call)))) or None if call else None
    )


def turn_result(turn: Turn) -> str | None:
    """What is new in a turn's return value or, if that was not recorded, its model's last words."""
    text = turn_returned(turn)
    if text is None:
        return last_words(turn)
    return text if turn.end_step and turn.end_step.from_shim else newest(text)


def newest(text: str) -> str:
    """Many turns return a whole conversation. Only its last message is their own for certain."""
    value = parse_json(text)
    if not isinstance(value, dict):
        return _last_message(value) or text
    if words := _last_message(value.get("last_message")):  # Haystack.
        return words
    said = {key: words for key, item in value.items() if (words := _last_message(item))}
    # A handoff shows where a command leads.
    is_alone = len(said) == len(without_empty(value).keys() - {"goto"}) == 1
    return next(iter(said.values())) if is_alone else as_text(value | said)


def _last_message(value: object) -> str | None:
    conversation = chat.messages(value[-1:] if isinstance(value, list) else value)
    if not conversation:
        return None
    calls = (f"{part.name}({part.text})" for part in conversation[-1].parts if part.kind == "call")
    return conversation[-1].text or ", ".join(calls)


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
