"""Follows a claim back through a model call, which rewords what it was given."""

import re

from hoptrace_analysis.content.results import final_call
from hoptrace_analysis.model import Step
from hoptrace_analysis.rootcause.provenance.copies import producer_of
from hoptrace_analysis.rootcause.provenance.hop import (
    ASKED,
    REQUESTED_PHRASE_SCORE,
    SAME_SCORE,
    VALUE_SCORE,
    Hop,
    first_of_the_best,
)
from hoptrace_analysis.rootcause.provenance.transcript import Entry, Transcript
from hoptrace_analysis.text import passages
from hoptrace_analysis.text.passages import Claim, Match, best_match
from hoptrace_analysis.text.sentences import SENTENCE, is_negated, may_be_negated
from hoptrace_analysis.text.words import WORD, fold, language_of, squash, stem, stems

_PHRASE_SCORE = 0.42
_RELAYED_PHRASE_SCORE = 0.25  # An agent that looked nothing up is likely to be rewording.
_SMALL_NUMBER_SCORE = 0.55
_UNSEEN_SCORE = 0.68
_MAX_HOPS = 200
_MAX_SOURCES = 8
_REPORT_CHARS = 5000
_SHORT_NAME = 3
_DENIAL_CHARS = 16


def given_to(transcript: Transcript, entry: Entry) -> list[Entry]:
    """What a step had been given. Without a whole prompt, that may be anything before it."""
    prompt, is_whole = transcript.prompt(entry.step) if entry.kind == "model" else ([], False)
    return prompt if is_whole else [*transcript.before(entry), *prompt]


def restated_from(transcript: Transcript, hop: Hop, may_be_asked: bool) -> Hop | None:
    """The text that a model restated. Unless `may_be_asked`, its task does not count as one."""
    entry = hop.entry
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
    if _has_new_name(hop, given):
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
            source = producer_of(transcript, source, entry.step) or source
        is_allowed = may_be_asked or not _is_task(source, entry.step)
        is_allowed &= not _is_opposite(hop, source)
        if is_allowed and source.match.score >= _threshold(hop.claim, source, entry.step, is_relay):
            accepted.append(source)
    # The request names the subject, but what an agent reports about it is the likelier source.
    reports = (each for each in accepted if each.entry.kind == "model")
    if accepted and accepted[0].entry.kind in ASKED and accepted[0].match.coverage < 1:
        return next(reports, accepted[0])
    if not accepted and not may_be_asked and hop.claim.values and len(hop.claim.words) > 1:
        # The value is the task's. What is said about it may have been found out.
        words = hop._replace(claim=hop.claim._replace(values=[]))
        if (finder := restated_from(transcript, words, False)) and not finder.is_loose:
            return finder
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
    if language_of(hop.entry.document.text) == "de":  # Every noun has a capital.
        return False
    words = (word for word in WORD.finditer(hop.excerpt) if word[0].istitle())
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
        is_same and source.entry.kind not in ASKED and (denies(hop, source) or denies(source, hop))
    )


def _is_task(source: Hop, call: Step) -> bool:
    """Whether it says what is to be done, as a request or a plan does, and not what was found."""
    entry = source.entry
    is_plan = entry.kind == "model" and entry.step.turn in (call.turn, call.turn.caller)
    return is_plan or entry.kind in ASKED or source.excerpt.endswith("?")


def _threshold(claim: Claim, source: Hop, call: Step, is_relay: bool) -> float:
    if claim.values:  # Any long brief has a small number in it somewhere.
        is_small = len(claim.values[0].key) == 1 and _is_task(source, call)
        return _SMALL_NUMBER_SCORE if is_small else VALUE_SCORE
    turn = source.entry.step.turn
    if _is_task(source, call) or (is_negated(source.claim.text) and not may_be_negated(claim.text)):
        return REQUESTED_PHRASE_SCORE
    is_report = source.entry.kind != "tool" and turn is not call.turn
    return _RELAYED_PHRASE_SCORE if is_report and is_relay else _PHRASE_SCORE


def _ranked(hops: list[Hop]) -> list[Hop]:
    """The best matches first. Of two that are about as good, the earlier."""
    best = first_of_the_best(hops, SAME_SCORE)
    return sorted(hops, key=lambda hop: (hop is not best, -hop.match.score))
