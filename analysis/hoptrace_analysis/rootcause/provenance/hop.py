"""A claim as one text puts it, and finding the text from which to start."""

import re
from typing import NamedTuple

from hoptrace_analysis.rootcause.provenance.transcript import Entry
from hoptrace_analysis.text import passages
from hoptrace_analysis.text.passages import Claim, Match, best_match, sentence_at
from hoptrace_analysis.text.words import language_of, squash, stems

# The least score at which a text is taken to be the source of a value, or of a phrase.
VALUE_SCORE = 0.36
REQUESTED_PHRASE_SCORE = 0.62  # Any answer shares words with its request.
_LOOSE_SCORE = 0.5
SAME_SCORE = 0.04
ASKED = ("request", "instructions", "input")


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
        if hop := first_of_the_best(hops, margin=0.15):
            near = stems(hop.excerpt) - hop.claim.words.keys()
            return hop._replace(claim=hop.claim._replace(values=hop.match.values, context=near))
    return None


def with_whole_values(quote: str, entries: list[Entry]) -> str | None:
    """If the quote has only a part of a value, as "$40.1" of "$40.1 billion", add the rest."""
    pattern = re.compile(rf"(?<![0-9a-z])(?<!\d[.,]){re.escape(quote)}(?![.,]?\d)", re.IGNORECASE)
    for document in (entry.document for entry in reversed(entries)):
        if found := pattern.search(document.text):
            start, end = found.span()
            cut = [value for value in document.values if value.start < end and start < value.end]
            if cut and (cut[0].start < start or end < cut[-1].end):
                return document.text[min(start, cut[0].start) : max(end, cut[-1].end)].strip()
            return None
    return None


def _is_found(claim: Claim, match: Match, entry: Entry) -> bool:
    if claim.values:
        return not passages.missing_values(claim, [entry.document]) and match.score >= 0.25
    return match.coverage >= 0.6


def first_of_the_best(hops: list[Hop], margin: float) -> Hop | None:
    top = max((hop.match.score for hop in hops), default=0)
    return next((hop for hop in hops if hop.match.score >= top - margin), None)
