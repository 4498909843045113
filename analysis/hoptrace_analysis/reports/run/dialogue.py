"""What a run's agents said to one another, in order, as a chat."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from hoptrace_analysis.content import answers, chat, exchange_values, payloads, prompt_notes
from hoptrace_analysis.content.turn_payloads import last_words, turn_result
from hoptrace_analysis.model import Channel, Handoff, Role, Step, Turn
from hoptrace_analysis.model.attributes import parse_object
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import LoadedRun
from hoptrace_analysis.reports.run.turn_content import payload_of
from hoptrace_analysis.reports.run.whole_spans import restore_prompts


class Message(NamedTuple):
    """Its text is read apart, by `text_of`, since a long run shows only some of its messages."""

    sent_ns: int
    sender: str
    receivers: list[str]  # Empty if nobody has received it, and it names no recipient.
    channel: str  # A handoff's channel, or "return".
    step: Step | None  # The step that holds its text.
    status: str | None = None  # Set if it failed, or has not been read.
    handoff: Handoff | None = None
    turn: Turn | None = None  # The turn that returned it.


class MessageText(NamedTuple):
    text: str | None  # None if it was not recorded, or has expired.
    is_assumed: bool = False  # It is the sender's model's last words, for want of a return value.


def dialogue(loaded: LoadedRun) -> list[Message]:
    """The run's handoffs, what each delegate returned, and the messages that are still unread."""
    messages = [*_handoffs(loaded), *_returns(loaded), *_unaddressed(loaded)]
    return sorted(messages, key=lambda message: (message.sent_ns, message.channel != "return"))


def text_of(query: Query, loaded: LoadedRun, message: Message) -> MessageText:
    handoff, step = message.handoff, message.step
    if turn := message.turn:
        return MessageText(turn.failure.error) if turn.failure else _result(loaded, turn)
    if handoff is None:
        return MessageText(_plain(payloads.input_of(step).text) if step else None)
    if step and not step.from_shim and step.role is not Role.SEND:
        if handoff.channel is Channel.CALL and handoff.turn:
            return MessageText(_task(query, handoff.turn))
        if handoff.channel in (Channel.TRANSFER, Channel.ORDER) and (source := handoff.source):
            # A framework passes on its whole state. What the sender added to it is the message.
            note = answers.input_text(source) if source.role is Role.TOOL else None
            return MessageText(_plain(note)) if parse_object(note) else _result(loaded, source.turn)
    return MessageText(_plain(payload_of(loaded, handoff)))


def _task(query: Query, turn: Turn) -> str | None:
    """A delegate's input. Some frameworks record it only in the prompt of the delegate's model."""
    given = payloads.input_of(turn.start_step).text if turn.start_step else None
    if task := exchange_values.question_in(given):
        return task
    for call in islice((call.step for call in turn.calls if call.request), 1):
        restore_prompts(query, [step := prompt_notes.prompt_step(call)])
        task = exchange_values.newest_request(chat.prompt(step))
    return task or (_plain(given) if parse_object(given) else None)


def _result(loaded: LoadedRun, turn: Turn) -> MessageText:
    """A turn's result as prose: the field that holds its words, or else a line for each field."""
    if (result := turn_result(turn, loaded.copies)) is None:
        return MessageText(None)
    said = (last_words(turn) or "").strip()
    words = exchange_values.answer_in(result.whole, said, not result.is_framework_value)
    return MessageText(words or _plain(result.text), result.is_assumed)


def _plain(text: str | None) -> str | None:
    return text and exchange_values.as_lines(text)


def _handoffs(loaded: LoadedRun) -> Iterator[Message]:
    """One message that several agents received is one item."""
    by_send: dict[object, Message] = {}
    for handoff in loaded.run.handoffs:
        if handoff.channel is Channel.ENTRY:
            continue
        status = handoff.status if handoff.status != "read" else None
        is_shared = handoff.channel in (Channel.MESSAGE, Channel.STATE) and handoff.source_ref
        key = (handoff.source_ref, status) if is_shared else handoff
        if key not in by_send:
            step = handoff.payload_step or handoff.source or handoff.target
            channel = handoff.channel.value
            by_send[key] = Message(
                handoff.sent_ns, handoff.sender, [], channel, step, status, handoff
            )
        if handoff.receiver not in by_send[key].receivers:
            by_send[key].receivers.append(handoff.receiver)
    yield from by_send.values()


def _returns(loaded: LoadedRun) -> Iterator[Message]:
    for turn in loaded.run.turns:
        is_called = any(handoff.channel is Channel.CALL for handoff in turn.inbound)
        has_ended = turn.end_step and turn.end_step.span.end_ns and not turn.end_step.is_paused
        if turn.caller and is_called and has_ended:
            status = "failed" if turn.failure else None
            receivers = [turn.caller.agent]
            yield Message(
                turn.end, turn.agent, receivers, "return", turn.end_step, status, turn=turn
            )


def _unaddressed(loaded: LoadedRun) -> Iterator[Message]:
    """A message on a queue is no handoff until someone takes it."""
    handed_over = {handoff.source_ref for handoff in loaded.run.handoffs}
    for step in loaded.run.steps:
        if step.role is Role.SEND and step.ref not in handed_over:
            yield Message(step.end, step.turn.agent, [], "message", step, "not read in this run")
