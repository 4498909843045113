"""Finds the handoff that left out a requirement of the request."""

from typing import NamedTuple

from hoptrace_analysis.content import answers
from hoptrace_analysis.content.results import final_call, request_behind
from hoptrace_analysis.model import Channel, Role, Step, Turn
from hoptrace_analysis.rootcause.provenance.hop import Hop
from hoptrace_analysis.rootcause.provenance.transcript import Entry, Transcript
from hoptrace_analysis.text import passages
from hoptrace_analysis.text.passages import Claim, Document, best_match
from hoptrace_analysis.text.words import stems

_KEPT_COVERAGE = 0.5


class Drop(NamedTuple):
    step: Step  # The model call that wrote the handoff, or else the step that sent it.
    receiver: Turn
    payload: str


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
            step = _author(sender, turn)
            drops.append((len(topic & stems(payload)), -turn.start, Drop(step, turn, payload)))
    # Another agent may have been given that part of the work.
    tools = (entry.arguments for entry in transcript.entries if entry.arguments)
    if not drops or any(_keeps(claim, arguments) for arguments in tools):
        return None
    return max(drops, key=lambda drop: drop[:2])[2]


def _keeps(claim: Claim, document: Document) -> bool:
    match = best_match(claim, document)
    if claim.values:
        return match is not None and not passages.missing_values(claim, [document])
    # "Never worn" may have become "unworn".
    within = sum(len(word) > 3 and f"un{word}" in document.squashed for word in claim.words)
    return (match.coverage if match else 0) + within / max(len(claim.words), 1) >= _KEPT_COVERAGE


def _received(transcript: Transcript, turn: Turn) -> list[Document]:
    """The turn's input, its messages and state, and what its first prompt has from the user."""
    sent = (h.payload_step for h in turn.inbound if h.channel in (Channel.MESSAGE, Channel.STATE))
    texts = [answers.input_text(step) for step in sent if step and step.role is not Role.AGENT]
    first_call = next((call.step for call in turn.calls if call.request), None)
    prompt: list[Entry] = transcript.prompt(first_call)[0] if first_call else []
    if turn.start_step and (not prompt or turn.start_step.from_shim):
        texts.append(answers.input_text(turn.start_step))
    documents = [transcript.document(answers.plain(text)) for text in texts if text]
    return [entry.document for entry in reversed(prompt)] + documents


def _senders(turn: Turn) -> list[Turn]:
    handoffs = sorted(turn.inbound, key=lambda handoff: handoff.channel is Channel.CALL)
    return [handoff.source.turn for handoff in handoffs if handoff.source]


def _author(sender: Turn, receiver: Turn) -> Step:
    source = next(h.source for h in receiver.inbound if h.source and h.source.turn is sender)
    if receiver.caller is sender:
        return request_behind(sender, receiver.start, receiver.agent) or source
    return final_call(sender) or source
