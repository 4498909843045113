"""Finds the handoff that left out a requirement of the request."""

from typing import NamedTuple

from hoptrace_analysis.content import answers
from hoptrace_analysis.content.results import final_call, request_behind
from hoptrace_analysis.content.turn_payloads import last_model_call
from hoptrace_analysis.model import Channel, Role, Step, Turn
from hoptrace_analysis.rootcause.provenance.hop import Hop
from hoptrace_analysis.rootcause.provenance.transcript import Entry, Transcript
from hoptrace_analysis.text import passages
from hoptrace_analysis.text.passages import Claim, Document, best_match
from hoptrace_analysis.text.words import squash, stems

_KEPT_COVERAGE = 0.5


class Drop(NamedTuple):
    step: Step  # The model call that wrote the handoff, or else the step that sent it.
    receiver: Turn
    payload: str
    # The other agents that the sender handed work to, without the requirement and with it.
    also_missed: tuple[str, ...] = ()
    kept_for: tuple[str, ...] = ()


def find_drop(transcript: Transcript, requested: Hop) -> Drop | None:
    """Of the handoffs from an agent that had the requirement to one that did not, the likeliest."""
    claim, turns = requested.claim, [turn for run in transcript.runs for turn in run.turns]
    received = {turn: _received(transcript, turn) for turn in turns}
    has_it = {turn for turn in turns if any(_keeps(claim, each) for each in received[turn])}
    has_it |= {entry.step.turn for entry in transcript.entries if entry is requested.entry}
    topic = stems(requested.excerpt)
    drops = []
    for turn in turns:
        if turn in has_it or not received[turn]:
            continue
        if sender := next((each for each in _senders(turn) if each in has_it), None):
            payload = received[turn][0].text
            step = _author(sender, turn, payload)
            drops.append((len(topic & stems(payload)), -turn.start, Drop(step, turn, payload)))
    # Another agent may have been given that part of the work.
    tools = (entry.arguments for entry in transcript.entries if entry.arguments)
    if not drops or any(_keeps(claim, arguments) for arguments in tools):
        return None
    drop = max(drops, key=lambda drop: drop[:2])[2]
    sender = drop.step.turn
    others = [turn for turn in turns if received[turn] and sender in _senders(turn)]
    others = [turn for turn in others if turn.agent not in (drop.receiver.agent, sender.agent)]
    kept_for = tuple(dict.fromkeys(turn.agent for turn in others if turn in has_it))
    missed = tuple(dict.fromkeys(turn.agent for turn in others if turn.agent not in kept_for))
    return drop._replace(also_missed=missed, kept_for=kept_for)


def _keeps(claim: Claim, document: Document) -> bool:
    match = best_match(claim, document)
    if claim.values:
        return match is not None and not passages.missing_values(claim, [document])
    # "Never worn" may have become "unworn".
    within = sum(len(word) > 3 and f"un{word}" in document.squashed for word in claim.words)
    return (match.coverage if match else 0) + within / max(len(claim.words), 1) >= _KEPT_COVERAGE


def _received(transcript: Transcript, turn: Turn) -> list[Document]:
    """The turn's input, messages, state and first prompt. The handoff's own text is first."""
    sent = (h.payload_step for h in turn.inbound if h.channel in (Channel.MESSAGE, Channel.STATE))
    texts = [answers.input_text(step) for step in sent if step and step.role is not Role.AGENT]
    first_call = next((call.step for call in turn.calls if call.request), None)
    prompt: list[Entry] = transcript.prompt(first_call)[0] if first_call else []
    if turn.start_step and (not prompt or turn.start_step.from_shim):
        texts.append(answers.input_text(turn.start_step))
    documents = [transcript.document(answers.plain(text)) for text in texts if text]
    prompted = [entry.document for entry in reversed(prompt)]
    # The shim records the handoff itself. A prompt may add the receiver's own material to it.
    is_exact = turn.start_step is not None and turn.start_step.from_shim
    documents = [document for document in documents if document.squashed]
    return documents + prompted if is_exact else prompted + documents


def _senders(turn: Turn) -> list[Turn]:
    handoffs = sorted(turn.inbound, key=lambda handoff: handoff.channel is Channel.CALL)
    return [handoff.source.turn for handoff in handoffs if handoff.source]


def _author(sender: Turn, receiver: Turn, payload: str) -> Step:
    source = next(h.source for h in receiver.inbound if h.source and h.source.turn is sender)
    if receiver.caller is sender:
        call = last_model_call(sender, receiver.start)
        said = squash(answers.answer_of(call).text) if call else ""
        passed_on = call if said and said in squash(payload) else None
        return request_behind(sender, receiver.start, receiver.agent) or passed_on or source
    return final_call(sender) or source
