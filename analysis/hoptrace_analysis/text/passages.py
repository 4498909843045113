"""Finds the passage of a text that best matches a claim."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from hoptrace_analysis.text.matching import CONVERTED, EXACT, restates
from hoptrace_analysis.text.number_words import with_digits
from hoptrace_analysis.text.values import Value, find_values, source_values
from hoptrace_analysis.text.words import WORD, positioned_stems, squash, stems

_BOUNDARY = re.compile(r"[.!?](?=\s)|\n|\},")
_EXCERPT_CHARS = 120
_CLOSE_CHARS, _NEAR_CHARS = 30, 80
_MAX_HITS = 200
NAME_WEIGHT = 1.5
_FEW_VALUES = 15
_MOST_WORDS = 0.8
_CLAUSE_END = re.compile(r"[.!?,;](?=\s|\")|\n|\Z")
_IDENTIFIER = re.compile(r"[A-Za-z]{2,}(?:[_.][A-Za-z]{2,}|/[A-Za-z]+(?=[/_.][A-Za-z]))+")
# What a table says when its figures are in another scale.
_SCALE_HINTS = {
    0.01: re.compile(r"cents?\b|minor|pence|\"amount\w*\": ?\d{3,}[,}]", re.IGNORECASE),
    1e3: re.compile(r"thousands|['’(]000s?\b|tausend|milliers|\b[kT](?:EUR|USD|€|\$)|_k\b"),
    1e6: re.compile(
        r"millions|in Mio|[$€£(_]m{1,2}n?\b|\bM(?:EUR|USD)|m(?:eur|usd)\b", re.IGNORECASE
    ),
    1e9: re.compile(r"billions|in Mrd|[$€£(_]bn?\b", re.IGNORECASE),
}


def sentence_at(text: str, position: int, until: int = 0) -> str:
    """The sentence, line or record around a position, cut to a readable length."""
    until = max(position, until - 1)
    low, high = max(position - _EXCERPT_CHARS, 0), until + _EXCERPT_CHARS
    starts = [match.end() for match in _BOUNDARY.finditer(text, low, position)]
    end = _BOUNDARY.search(text, until, high)
    sentence = text[starts[-1] if starts else low : end.end() if end else high].strip()
    if '{"' not in sentence:  # It is the last sentence of a string in JSON.
        sentence = sentence.removesuffix('"}')
    return "…" * (not starts and low > 0) + sentence + "…" * (not end and high < len(text))


def clause_around(text: str, start: int, end: int) -> tuple[int, int]:
    low, high = max(start - _NEAR_CHARS, 0), end + _NEAR_CHARS
    starts = [found.end() for found in _CLAUSE_END.finditer(text, low, start) if found[0]]
    after = _CLAUSE_END.search(text, end, high)
    return starts[-1] if starts else low, after.start() if after else high


class Document:
    """A text, with its values and its words read once and only when they are needed."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def values(self) -> list[Value]:
        digits = with_digits(self.text)
        values = source_values(digits)
        if digits == self.text:
            return values
        # A number that was a word starts where that word does.
        return [
            replace(value, start=len(digits[: value.start].rstrip(" ")))
            if digits[value.start] != self.text[value.start]
            else value
            for value in values
        ]

    @cached_property
    def scales(self) -> list[float]:
        return [scale for scale, hint in _SCALE_HINTS.items() if hint.search(self.text)]

    @cached_property
    def squashed(self) -> str:
        return squash(self.text)

    @cached_property
    def words(self) -> list[tuple[int, str]]:
        return positioned_stems(self.text)

    def stems_near(self, start: int, end: int, reach: int) -> set[str]:
        return stems(self.text[max(start - reach, 0) : end + reach])


class Claim(NamedTuple):
    """What is being traced, in the words of one text."""

    text: str
    values: list[Value]  # The most specific first.
    words: dict[str, float]  # Each stem, with its weight.
    context: set[str]  # The stems around it.


class Match(NamedTuple):
    score: float  # From 0 to about 1.
    start: int
    end: int
    values: list[Value]  # Those that the claim's values restate.
    coverage: float  # The share of the claim's words that are there too.


def read_claim(quote: str, language: str | None = None) -> Claim:
    rest = with_digits(quote, language)
    values = [v for v in find_values(rest, language) if v.amounts or v.kind != "number"]
    values += [
        Value("id", name[0], *name.span(), key=squash(name[0]))
        for name in _IDENTIFIER.finditer(rest)
        if all(name.end() <= value.start or value.end <= name.start() for value in values)
    ]
    for value in values:
        rest = rest[: value.start] + " " * (value.end - value.start) + rest[value.end :]
    words = {
        found: NAME_WEIGHT if rest[start].isupper() and start and language != "de" else 1.0
        for start, found in positioned_stems(rest)
    }
    return Claim(quote, sorted(values, key=_specificity, reverse=True), words, set())


def restated(claim: Claim, document: Document, match: Match) -> Claim:
    """The claim as this document puts it, which is how its own source is likelier to."""
    sentence = stems(sentence_at(document.text, match.start))
    if claim.values:
        near = document.stems_near(match.start, match.end, _CLOSE_CHARS)
        return claim._replace(values=match.values, context=near | (claim.context & sentence))
    # If few words matched, the rest of their clause must stand for those that were reworded.
    start, end = match.start, match.end
    if match.coverage < _MOST_WORDS:
        start, end = clause_around(document.text, start, end)
    text = document.text[start:end]
    words = {found: claim.words.get(found, 0.7) for found in stems(text)}
    return Claim(text, [], words, sentence - words.keys())


def best_match(claim: Claim, document: Document) -> Match | None:
    matches = _value_matches(claim, document) if claim.values else _word_matches(claim, document)
    return max(matches, key=lambda match: match.score, default=None)


def missing_values(claim: Claim, documents: list[Document]) -> list[Value]:
    """The claim's values that none of the documents has."""
    missing = [
        value
        for value in claim.values
        if not any(next(_sources_of(value, document), None) for document in documents)
    ]
    # In "0.5 mm (500 µm)", either will do.
    present = [value for value in claim.values if value not in missing and value.unit]
    return [v for v in missing if not any(restates(v, other) >= CONVERTED for other in present)]


def _specificity(value: Value) -> float:
    """How unlikely it is to match by chance."""
    if value.kind != "number":
        return 0.6 if value.kind == "id" and len(value.key) < 4 else 1.0
    if value.is_year:
        return 0.6
    return min(0.3 + 0.2 * value.significant_digits + 0.1 * (len(value.key) > 2), 1.0)


def _sources_of(value: Value, document: Document) -> Iterator[tuple[Value, float]]:
    for source in document.values:
        if quality := restates(value, source, document.scales):
            yield source, quality
    # An id or a phone number may be spaced or punctuated differently.
    is_long = len(value.key) >= (4 if value.kind == "id" else 6) and not value.moments
    if is_long and value.key in document.squashed:
        spaced = r"[\W_]{0,2}".join(map(re.escape, value.key[:80]))
        if found := re.search(rf"(?<!\d){spaced}(?!\d)", document.text, re.IGNORECASE):
            yield replace(value, start=found.start(), end=found.end()), 0.85


def _value_matches(claim: Claim, document: Document) -> Iterator[Match]:
    first, *others = claim.values
    other_sources = [list(_sources_of(value, document))[:_MAX_HITS] for value in others]
    for source, quality in islice(_sources_of(first, document), _MAX_HITS):
        near = document.stems_near(source.start, source.end, _NEAR_CHARS)
        close = document.stems_near(source.start, source.end, _CLOSE_CHARS)
        coverage = (_coverage(claim.words, near) + _coverage(claim.words, close)) / 2
        context = min(len(claim.context & near) / 3, 1)
        companions = [
            min((each for each, _ in sources), key=lambda each: abs(each.start - source.start))
            for sources in other_sources
            if sources
        ]
        together = sum(abs(each.start - source.start) < _NEAR_CHARS for each in companions)
        has_same_unit = first.unit is not None and source.unit is not None
        is_one_of_few = len(document.values) <= _FEW_VALUES
        strength = min(_specificity(first) + 0.25 * has_same_unit + 0.15 * is_one_of_few, 1)
        score = 0.6 * quality * strength + 0.3 * coverage + 0.15 * context + 0.1 * min(together, 2)
        is_other_field = source.field and stems(source.field).isdisjoint(
            claim.words.keys() | claim.context
        )
        if first.unit == "percent" and source.unit is None and quality == EXACT and is_other_field:
            score /= 2  # As for 25% and `page_size: 25`.
        coverage = _coverage(claim.words, near) if claim.words else 1.0
        yield Match(score, source.start, source.end, [source, *companions], coverage)


def _word_matches(claim: Claim, document: Document) -> Iterator[Match]:
    wanted = claim.words.keys() | claim.context
    if not any(word[:3] in document.squashed for word in claim.words):
        return
    hits = [(start, found) for start, found in document.words if found in wanted]
    reach = max(int(1.5 * len(claim.text)), _NEAR_CHARS)
    starts = [start for start, _ in hits]
    for index in islice((i for i, hit in enumerate(hits) if hit[1] in claim.words), 10 * _MAX_HITS):
        start = starts[index]
        window = hits[index : bisect_right(starts, start + reach)]
        first_at = {found: at for at, found in reversed(window) if found in claim.words}
        last = WORD.match(document.text, max(first_at.values()))
        end = last.end() if last else start
        around = hits[
            bisect_left(starts, start - _NEAR_CHARS) : bisect_right(starts, end + _NEAR_CHARS)
        ]
        context = min(len(claim.context & {found for _, found in around}) / 4, 1)
        coverage = _coverage(claim.words, first_at.keys())
        spread = (end - start) / (reach * 20)
        yield Match(0.8 * coverage + 0.2 * context - spread, start, end, [], coverage)


def _coverage(words: dict[str, float], present: Container[str]) -> float:
    total = sum(words.values())
    return sum(weight for word, weight in words.items() if word in present) / total if total else 0
