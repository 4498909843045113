"""Follows a claim back through code, which passes text on as it is."""

from hoptrace_analysis.model import Step
from hoptrace_analysis.rootcause.provenance.hop import (
    REQUESTED_PHRASE_SCORE,
    SAME_SCORE,
    VALUE_SCORE,
    Hop,
    first_of_the_best,
)
from hoptrace_analysis.rootcause.provenance.transcript import Entry, Transcript
from hoptrace_analysis.text import passages
from hoptrace_analysis.text.passages import best_match
from hoptrace_analysis.text.words import squash

_ANCHOR_CHARS = 30


def copied_from(transcript: Transcript, hop: Hop) -> Hop | None:
    """The earlier text from which code took the claim, if it did."""
    entry = hop.entry
    if entry.is_in_prompt or (entry.kind == "tool" and not _may_be_relayed(transcript, hop)):
        return None
    return producer_of(transcript, hop, entry.step) or _reworded_by_code(transcript, hop)


def _may_be_relayed(transcript: Transcript, hop: Hop) -> bool:
    """Whether a tool's result may be an echo of its arguments, or come from a step inside it."""
    entry = hop.entry
    inside = (
        e for e in transcript.before(entry) if e.kind == "model" and e.at_ns > entry.step.start
    )
    if entry.is_secondary or entry.step.children or any(inside):
        return True
    if entry.arguments is None or passages.missing_values(hop.claim, [entry.arguments]):
        return False
    match = best_match(hop.claim, entry.arguments)
    return match is not None and (match.score >= 0.5 if hop.claim.values else match.coverage > 0.9)


def producer_of(transcript: Transcript, hop: Hop, reader: Step) -> Hop | None:
    """The latest earlier entry that has this passage as it stands."""
    text, match = hop.entry.document.text, hop.match
    earlier = transcript.before(hop.entry)[::-1]
    line_start, line_end = text.rfind("\n", 0, match.start) + 1, f"{text}\n".find("\n", match.end)
    wide = text[
        max(match.start - _ANCHOR_CHARS, line_start) : min(match.end + _ANCHOR_CHARS, line_end)
    ]
    after = text[match.start : min(match.end + _ANCHOR_CHARS, line_end)]
    before = text[max(match.start - _ANCHOR_CHARS, line_start) : match.end]
    itself = text[match.start : match.end] if match.end - match.start > 12 else wide
    for is_secondary in (False, True):
        for anchor in dict.fromkeys(map(squash, (wide, after, before, itself))):
            holders = [
                entry
                for entry in earlier
                if entry.is_secondary == is_secondary and anchor in entry.document.squashed
            ]
            holders.sort(key=lambda entry: not _is_connected(entry.step, reader))
            for entry in holders:
                if found := best_match(hop.claim, entry.document):
                    claim = hop.claim._replace(values=found.values)
                    return Hop(entry, found._replace(score=match.score), claim)
    return None


def _reworded_by_code(transcript: Transcript, hop: Hop) -> Hop | None:
    """Code may take a value out of one text and put it in another."""
    entry, sources = hop.entry, []
    if entry.kind == "request":
        return None
    for each in transcript.before(entry):
        is_in_reach = (
            entry.kind != "tool" or each.step.end >= entry.step.start or _asked(each, entry)
        )
        if is_in_reach and (match := best_match(hop.claim, each.document)):
            sources.append(Hop(each, match, passages.restated(hop.claim, each.document, match)))
    least = VALUE_SCORE if hop.claim.values else REQUESTED_PHRASE_SCORE
    best = first_of_the_best(sources[::-1], SAME_SCORE)
    return best if best and best.match.score >= least else None


def _asked(entry: Entry, tool: Entry) -> bool:
    return any(
        r.step is tool.step and r.asked_by in (entry.step, None) for r in tool.step.turn.results
    )


def _is_connected(step: Step, reader: Step) -> bool:
    turn, other = reader.turn, step.turn
    is_sender = any(h.source and h.source.turn is other for h in turn.inbound)
    return other is turn or other.caller is turn or is_sender
