"""Follows a claim backwards, from each text to the earlier one that it restates."""

import re
from typing import NamedTuple

from hoptrace_analysis.content.results import final_call
from hoptrace_analysis.findings.answers import IGNORED_FAILURE
from hoptrace_analysis.model import Step
from hoptrace_analysis.rootcause.provenance.transcript import Entry, Transcript
from hoptrace_analysis.text import passages
from hoptrace_analysis.text.outcomes import SENTENCE, is_negated, is_statement, may_be_negated
from hoptrace_analysis.text.passages import Claim, Match, best_match, sentence_at
from hoptrace_analysis.text.words import WORD, fold, language_of, squash, stem, stems

# The least score at which a text is taken to be the source of a value, or of a phrase.
_VALUE_SCORE = 0.36
_PHRASE_SCORE = 0.42
_RELAYED_PHRASE_SCORE = 0.25  # An agent that looked nothing up is likely to be rewording.
_REQUESTED_PHRASE_SCORE = 0.62  # Any answer shares words with its request.
_UNSEEN_SCORE = 0.68
_LOOSE_SCORE = 0.5
_SAME_SCORE = 0.04
_MAX_HOPS = 200
_MAX_SOURCES = 8
_REPORT_CHARS = 5000
_ASKED = ("request", "instructions", "input")
_ANCHOR_CHARS = 30
_SHORT_NAME = 3
_DENIAL_CHARS = 16
_NEAR_CHARS = 100


class Hop(NamedTuple):
    entry: Entry
    match: Match
    claim: Claim  # As this entry puts it.
    is_guess: bool = False  # Nothing shows that the next hop took it from here, but it is likely.

    @property
    def is_loose(self) -> bool:
        """Whether the next hop shares only a few words with it."""
        return not self.claim.values and self.match.score < _LOOSE_SCORE

    @property
    def excerpt(self) -> str:
        return sentence_at(self.entry.document.text, self.match.start, self.match.end)


def locate(quote: str, entries: list[Entry]) -> Hop | None:
    """The last of these entries that has the quote word for word, or else the best match."""
    key = squash(quote)
    exact = [entry for entry in entries if key and key in entry.document.squashed]
    # A bare value that the answer puts another way is still traced from the answer.
    is_bare_value = not passages.read_claim(quote).words
    for candidates in (entries[-1:] if is_bare_value else [], exact[::-1], entries[::-1]):
        hops = []
        for entry in candidates:
            claim = passages.read_claim(quote, language_of(entry.document.text))
            match = best_match(claim, entry.document)
            if match and (entry in exact or _is_found(claim, match, entry)):
                hops.append(Hop(entry, match, claim))
                if entry in exact:
                    break
        if hop := _first_of_the_best(hops, margin=0.15):
            near = stems(hop.excerpt) - hop.claim.words.keys()
            return hop._replace(claim=hop.claim._replace(values=hop.match.values, context=near))
    return None


def walk_back(transcript: Transcript, start: Hop) -> list[Hop]:
    """The hops from the claim's origin to `start`."""
    path = _walk(transcript, start, may_be_asked=True)
    if _only_shares_its_subject(start, path[-1]):
        path = _walk(transcript, start, may_be_asked=False)
    path = _up_to_ignored_failure(transcript, path)
    if (origin := path[-1].entry).is_in_prompt:
        path[-1] = path[-1]._replace(entry=transcript.first_sight_of(origin))
    return path[::-1]


def _walk(transcript: Transcript, start: Hop, may_be_asked: bool) -> list[Hop]:
    path = [start]
    while len(path) < _MAX_HOPS and (source := _source_of(transcript, path[-1], may_be_asked)):
        # One loose match may be a rewording, but a second has probably lost the claim.
        is_own_tool = source.entry.kind == "tool" and not path[-1].is_guess
        if source.is_loose and not is_own_tool and any(hop.is_loose for hop in path[1:]):
            break
        path.append(source)
    return path


def given_to(transcript: Transcript, entry: Entry) -> list[Entry]:
    """What a step had been given. Without a whole prompt, that may be anything before it."""
    prompt, is_whole = transcript.prompt(entry.step) if entry.kind == "model" else ([], False)
    return prompt if is_whole else [*transcript.before(entry), *prompt]


def _is_found(claim: Claim, match: Match, entry: Entry) -> bool:
    if claim.values:
        return not passages.missing_values(claim, [entry.document]) and match.score >= 0.25
    return match.coverage >= 0.6


def _source_of(transcript: Transcript, hop: Hop, may_be_asked: bool) -> Hop | None:
    entry = hop.entry
    if entry.kind != "model":
        if entry.kind == "tool" and not may_be_asked:
            return None
        if entry.is_in_prompt or (entry.kind == "tool" and not _may_be_relayed(transcript, hop)):
            return None
        return _producer(transcript, hop, entry.step) or _reworded_by_code(transcript, hop)
    given = given_to(transcript, entry)
    if missing := passages.missing_values(hop.claim, [each.document for each in given]):
        # In "all three tenants were told", the model counted, and the rest is what it restates.
        text = entry.document.text
        are_counts = all(
            v.unit is None and text[v.start : v.end].strip().isalpha() for v in missing
        )
        if not are_counts or len(hop.claim.words) < 2:
            return _said_earlier(transcript, hop)
        hop = hop._replace(claim=hop.claim._replace(values=[]))
    if not hop.claim.values and _has_new_name(hop, given):
        return None
    is_relay = not any(not result.is_delegate for result in entry.step.turn.results)
    sources = []
    for each in (part for message in given for part in transcript.parts_of(message)):
        if match := best_match(hop.claim, each.document):
            source = Hop(each, match, passages.restated(hop.claim, each.document, match))
            sources.append(source)
    accepted = []
    for source in _ranked(sources)[:_MAX_SOURCES]:
        if source.entry.is_in_prompt:
            source = _producer(transcript, source, entry.step) or source
        is_allowed = may_be_asked or not _is_task(source, entry.step)
        is_allowed &= not _is_opposite(hop, source)
        if is_allowed and source.match.score >= _threshold(hop.claim, source, entry.step, is_relay):
            accepted.append(source)
    # The request names the subject, but what an agent reports about it is the likelier source.
    reports = (each for each in accepted if each.entry.kind == "model")
    if accepted and accepted[0].entry.kind in _ASKED and accepted[0].match.coverage < 1:
        return next(reports, accepted[0])
    if not accepted and is_relay and not hop.is_guess and not (hop.claim.values and may_be_asked):
        return _paraphrased(transcript, hop, given)
    return next(iter(accepted), None)


def _said_earlier(transcript: Transcript, hop: Hop) -> Hop | None:
    """The same value, about the same thing, that reached the call by a way that is not recorded."""
    for entry in reversed(transcript.before(hop.entry)[-_MAX_HOPS:]):
        match = None if entry.is_secondary else best_match(hop.claim, entry.document)
        is_whole = match and not passages.missing_values(hop.claim, [entry.document])
        if match and is_whole and match.score >= _UNSEEN_SCORE:
            return Hop(entry, match, passages.restated(hop.claim, entry.document, match), True)
    return None


def _has_new_name(hop: Hop, given: list[Entry]) -> bool:
    """Whether it has a name that it was not given, even if it was given one like it."""
    text, match = hop.entry.document.text, hop.match
    if language_of(text) == "de":  # Every noun has a capital.
        return False
    words = (word for word in WORD.finditer(text, match.start, match.end) if word[0].istitle())
    names = [
        fold(word[0])
        for word in words
        if hop.claim.words.get(stem(word[0]) or "", 0) > 1 and len(word[0]) > _SHORT_NAME
    ]
    return any(all(name not in each.document.squashed for each in given) for name in names)


def _paraphrased(transcript: Transcript, hop: Hop, given: list[Entry]) -> Hop | None:
    """A sentence of another agent's report that has no other counterpart in this answer."""
    call, text = hop.entry.step, hop.entry.document.text
    known = set[str]().union(*(stems(each.document.text[:_REPORT_CHARS]) for each in given))
    if any(weight > 1 and word not in known for word, weight in hop.claim.words.items()):
        return None  # A name is not reworded.
    if re.search(r"[`_=/]|--", hop.claim.text):
        return None  # Nor is code.
    rest = stems(f"{text[: hop.match.start]} {text[hop.match.end :]}")
    suspected = {f.cause for run in transcript.runs for f in run.findings if f.kind.is_wrong_answer}
    candidates = []
    for report in transcript.before(hop.entry) if call not in suspected else ():
        turn, document = report.step.turn, report.document
        is_report = turn is not call.turn and report.step is final_call(turn)
        if report.kind != "model" or not is_report or len(document.text) > _REPORT_CHARS:
            continue
        for sentence in SENTENCE.finditer(document.text):
            words = stems(sentence[0])
            was_given = any(squash(sentence[0]) in each.document.squashed for each in given)
            left_over = len(words - rest) / len(words) if words and was_given else 0
            if left_over > 0.5:
                claim = Claim(sentence[0], [], dict.fromkeys(words, 1.0), set())
                start = sentence.end() - len(sentence[0].lstrip())
                match = Match(0, start, sentence.end(), [], 0)
                rank = report.step in suspected, len(words & hop.claim.context), report.at_ns
                candidates.append((rank, Hop(report, match, claim, is_guess=True)))
    return max(candidates, key=lambda each: each[0])[1] if candidates else None


def _is_opposite(hop: Hop, source: Hop) -> bool:
    """Whether they have the same words, but only one of them denies those."""

    def denies(first: Hop, second: Hop) -> bool:
        text, match = first.entry.document.text, first.match
        start, _ = passages.clause_around(text, match.start, match.end)
        is_denial = is_negated(text[max(start, match.start - _DENIAL_CHARS) : match.end])
        return is_denial and not may_be_negated(second.excerpt)

    is_same = not hop.claim.values and source.match.coverage == 1
    return (
        is_same and source.entry.kind not in _ASKED and (denies(hop, source) or denies(source, hop))
    )


def _is_task(source: Hop, call: Step) -> bool:
    """Whether it says what is to be done, as a request or a plan does, and not what was found."""
    entry = source.entry
    is_plan = entry.kind == "model" and entry.step.turn in (call.turn, call.turn.caller)
    return is_plan or entry.kind in _ASKED or source.excerpt.endswith("?")


def _threshold(claim: Claim, source: Hop, call: Step, is_relay: bool) -> float:
    if claim.values:
        return _VALUE_SCORE
    turn = source.entry.step.turn
    if _is_task(source, call) or (is_negated(source.claim.text) and not may_be_negated(claim.text)):
        return _REQUESTED_PHRASE_SCORE
    is_report = source.entry.kind != "tool" and turn is not call.turn
    return _RELAYED_PHRASE_SCORE if is_report and is_relay else _PHRASE_SCORE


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


def _producer(transcript: Transcript, hop: Hop, reader: Step) -> Hop | None:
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
    least = _VALUE_SCORE if hop.claim.values else _REQUESTED_PHRASE_SCORE
    best = _first_of_the_best(sources[::-1], _SAME_SCORE)
    return best if best and best.match.score >= least else None


def _asked(entry: Entry, tool: Entry) -> bool:
    return any(
        r.step is tool.step and r.asked_by in (entry.step, None) for r in tool.step.turn.results
    )


def _is_connected(step: Step, reader: Step) -> bool:
    turn, other = reader.turn, step.turn
    is_sender = any(h.source and h.source.turn is other for h in turn.inbound)
    return other is turn or other.caller is turn or is_sender


def _ranked(hops: list[Hop]) -> list[Hop]:
    """The best matches first. Of two that are about as good, the earlier."""
    best = _first_of_the_best(hops, _SAME_SCORE)
    return sorted(hops, key=lambda hop: (hop is not best, -hop.match.score))


def _first_of_the_best(hops: list[Hop], margin: float) -> Hop | None:
    top = max((hop.match.score for hop in hops), default=0)
    return next((hop for hop in hops if hop.match.score >= top - margin), None)


def _only_shares_its_subject(start: Hop, origin: Hop) -> bool:
    """Whether the origin asks for what the quote reports.

    In "booked for 10 March", the date is the user's, but the booking is an agent's claim.
    """
    if origin.entry.kind not in _ASKED or start.entry.kind in _ASKED:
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
        is_elsewhere = origin.step.turn is not step.turn or origin.kind in _ASKED
        if step in ignored and (is_elsewhere or origin.step in ignored[step]):
            return path[: index + 1]
    return path
