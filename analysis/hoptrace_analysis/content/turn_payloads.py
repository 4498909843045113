"""The text that a turn returned, or that a handoff carried."""

from bisect import bisect_right
from typing import NamedTuple

from hoptrace_analysis.content import chat, payloads, reprs, step_values
from hoptrace_analysis.content.copies import Copies
from hoptrace_analysis.content.decoding import without_empty
from hoptrace_analysis.content.message_formats import as_text
from hoptrace_analysis.model import Channel, Handoff, Role, Step, Turn
from hoptrace_analysis.model.attributes import dig, parse_json

_WORKFLOW_EVENTS = ("AgentInput", "AgentSetup", "AgentOutput", "ToolCall", "ToolCallResult")


class TurnResult(NamedTuple):
    whole: str
    is_framework_value: bool = False  # It may be a graph's state, or a whole conversation.
    is_assumed: bool = False  # It is the model's last words, which code may have replaced.

    @property
    def text(self) -> str:
        """The part that is the turn's own."""
        return newest(self.whole) if self.is_framework_value else self.whole


def turn_result(turn: Turn, copies: Copies | None) -> TurnResult | None:
    """A turn's return value, or else what its runtime published, or else its model's last words."""
    if turn.end_step is None:
        return None
    if (value := turn_returned(turn)) is not None:
        return TurnResult(value, is_framework_value=not turn.end_step.from_shim)
    if copies and (response := copies.response(turn)) is not None:
        return TurnResult(response)
    words = last_words(turn)
    return TurnResult(words, is_assumed=True) if words else None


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
    last = conversation[-1]
    # One message may hold a whole loop. What is new then follows its last tool result.
    results = [index for index, part in enumerate(last.parts) if part.kind == "result"]
    after = last._replace(parts=last.parts[results[-1] + 1 :]).text if results else None
    calls = (f"{part.name}({part.text})" for part in last.parts if part.kind == "call")
    return after or last.text or ", ".join(calls)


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


def senders_result(handoff: Handoff, step: Step, copies: Copies | None = None) -> str | None:
    """The new part of the state that a framework passed on, if the handoff is of that kind."""
    source = handoff.source if passes_state(handoff, step) else None
    result = turn_result(source.turn, copies) if source else None
    return result.text if result else None


def lacks_payload(handoff: Handoff) -> bool:
    """Whether the handoff's own run shows that none of its text was recorded."""
    step = payload_step(handoff)
    if step is None:
        return handoff.source_ref is None
    return whole_payload(handoff, step) is None and senders_result(handoff, step) is None
