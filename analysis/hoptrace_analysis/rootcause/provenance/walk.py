"""Follows a claim backwards, from each text to the earlier one that it restates."""

from hoptrace_analysis.content import answers
from hoptrace_analysis.findings.answers import IGNORED_FAILURE
from hoptrace_analysis.rootcause.provenance.copies import copied_from
from hoptrace_analysis.rootcause.provenance.hop import (
    ASKED,
    Hop,
)
from hoptrace_analysis.rootcause.provenance.restatements import restated_from
from hoptrace_analysis.rootcause.provenance.transcript import Entry, Transcript
from hoptrace_analysis.text.sentences import is_statement
from hoptrace_analysis.text.words import WORD, fold, stem

_MAX_HOPS = 200
_NEAR_CHARS = 100


def walk_back(transcript: Transcript, start: Hop) -> list[Hop]:
    """The hops from the claim's origin to `start`."""
    path = _walk(transcript, start, may_be_asked=True)
    if _only_shares_its_subject(start, path[-1]):
        path = _walk(transcript, start, may_be_asked=False)
    path = _up_to_ignored_failure(transcript, path)
    if len(path) > 1 and _is_detail_of(path[-1].entry, path[-2].entry):
        path.pop()
    if (origin := path[-1].entry).is_in_prompt:
        path[-1] = path[-1]._replace(entry=transcript.first_sight_of(origin))
    return path[::-1]


def _is_detail_of(inner: Entry, tool: Entry) -> bool:
    """Whether it is a step by which the tool did its work, such as its request to a server."""
    is_inside = tool.step.start <= inner.step.start and inner.step.end <= tool.step.end
    is_tool = tool.kind == "tool" and not tool.is_secondary
    return is_tool and is_inside and inner.kind == "tool" and inner.is_secondary


def _walk(transcript: Transcript, start: Hop, may_be_asked: bool) -> list[Hop]:
    path = [start]
    while len(path) < _MAX_HOPS and (source := _source_of(transcript, path[-1], may_be_asked)):
        # One loose match may be a rewording, but a second has probably lost the claim.
        is_own_tool = source.entry.kind == "tool" and not path[-1].is_guess
        is_reworded = path[-1].entry.kind == "model" and not is_own_tool
        if source.is_loose and is_reworded and any(hop.is_loose for hop in path[1:]):
            break
        path.append(source)
    return path


def _source_of(transcript: Transcript, hop: Hop, may_be_asked: bool) -> Hop | None:
    if hop.entry.kind == "model":
        return restated_from(transcript, hop, may_be_asked)
    if hop.entry.kind == "tool" and not may_be_asked:
        return None
    return copied_from(transcript, hop)


def _only_shares_its_subject(start: Hop, origin: Hop) -> bool:
    """Whether the origin asks for what the quote reports.

    In "booked for 10 March", the date is the user's, but the booking is an agent's claim.
    """
    step = origin.entry.step
    is_delegated = origin.entry.kind == "model" and step.turn is not start.entry.step.turn
    is_delegated = is_delegated and bool(answers.answer_of(step).requests)
    if not (origin.entry.kind in ASKED or is_delegated) or start.entry.kind in ASKED:
        return False
    claim, text, match = start.claim, origin.entry.document.text, origin.match
    asked = fold(text[max(match.start - _NEAR_CHARS, 0) : match.end + _NEAR_CHARS])
    new = [word for word in WORD.findall(claim.text) if stem(word) in claim.words]
    new = [word for word in new if fold(word) not in asked]
    is_report = is_statement(claim.text) or any(word.endswith("ed") for word in new)
    is_mostly_new = len(new) >= max(len(claim.words) / 2, 1 + bool(claim.values))
    is_reply = "?" in text and (is_report or (new and not origin.claim.values))
    return bool(
        is_mostly_new or is_reply or (is_report and (new or not is_statement(origin.excerpt)))
    )


def _up_to_ignored_failure(transcript: Transcript, path: list[Hop]) -> list[Hop]:
    """An answer that passed over a failure is the origin of what it says beyond its sources."""
    claim, (origin, match, *_) = path[0].claim, path[-1]
    unsaid = claim.words.keys() - origin.document.stems_near(match.start, match.end, _NEAR_CHARS)
    if origin.kind == "model" or len(unsaid) <= (origin.kind == "tool" and bool(claim.values)):
        return path
    findings = (finding for run in transcript.runs for finding in run.findings)
    ignored = {f.cause: f.evidence for f in findings if f.kind is IGNORED_FAILURE}
    for index, step in enumerate(hop.entry.step for hop in path):
        is_elsewhere = origin.step.turn is not step.turn or origin.kind in ASKED
        if step in ignored and (is_elsewhere or origin.step in ignored[step]):
            return path[: index + 1]
    return path
