"""An answer's specifics, which need a source: figures, dates, ids, URLs and citations."""

import math
import re
from functools import lru_cache

from hoptrace_analysis.text.matching import is_measure
from hoptrace_analysis.text.passages import clause_around
from hoptrace_analysis.text.sentences import is_readable
from hoptrace_analysis.text.values import Value, find_values
from hoptrace_analysis.text.words import WORD, fold, language_of, squash, stem

_NAME = r"[A-Z][^\W\d_]+(?:-[A-Z][^\W\d_]+)?"
# A court case, or a paper by its authors. The group is the name that a source must have.
_CITATION = re.compile(
    rf"\b({_NAME})(?: v\. {_NAME}| v {_NAME}| et al\b\.?(?:,? \(?\d{{4}}\)?)?"
    rf"|(?: and| &) {_NAME},? \((?:19|20)\d\d[),])"
)
# Two or more capitalised words inside a sentence, or as a value in JSON.
_PROPER_NAME = re.compile(
    rf"(?:\b[a-z]+,? |\bC[A-Z]O,? |\d,? |\": ?\")"
    rf"((?:[A-Z][a-zà-ÿ]{{2,}} (?:\w\w-)?){{1,3}}{_NAME})\b(?![:*])"
)
_PLACEHOLDER = re.compile(
    r"localhost|127\.0\.0\.1|0\.0\.0\.0|example\.com\b|\A(?:SHA|AES|ISO|RFC)-"
    r"| (?:Day|Eve|Requests?|Gateway|Found|Unavailable)\Z"
)
# As in 1884-90, ISO 8601, p < 0.001, or the date in "$28. July".
_NO_VALUE_AFTER = re.compile(r"(?:\d{4}[-–/]|(?:ISO|RFC) |\bp ?< ?|[$€£])\Z")
_HINT = re.compile(
    r"[0-9@A-Z/w](?:(?<=[0-9@])|(?<=/)/|ww\.|(?<=[A-Z])[a-z]+ (?:[A-Z]|\w\w-[A-Z]|v\b|et al))"
)
_MIN_PLAIN_NUMBER = 13  # A smaller one is usually a count of things in the answer itself.
_MIN_ID_DIGITS = 3  # With fewer, it is usually a name, such as Q4 or UTF-8.
_CODE = re.compile(r"[A-Z]{3,}\d{1,2}|[A-Z]{2,}-\d\d")  # As in STAY20 or FM-07.
_MIN_NEW_WORDS, _MIN_NEW_SHARE = 2, 0.6
_MAX_CHARS = 50_000


def find_claims(text: str) -> list[Value]:
    return _find_claims(text[:_MAX_CHARS]) if _HINT.search(text) else []


@lru_cache(maxsize=8)  # A detector asks about one answer several times.
def _find_claims(text: str) -> list[Value]:
    citations = (
        Value("citation", match[0], *match.span(), key=squash(match[1]))
        for match in _CITATION.finditer(text)
    )
    names = (
        Value("name", match[1], *match.span(1), key=squash(match[1]))
        for match in (_PROPER_NAME.finditer(text) if language_of(text) != "de" else ())
    )
    values = _values_in(text)
    found = {value.text: value for value in (*names, *citations, *values) if _is_specific(value)}
    return sorted(found.values(), key=lambda value: value.start)


def has_claims(text: str) -> bool:
    return bool(_HINT.search(text) and (find_claims(text) or find_minor_claims(text)))


def find_minor_claims(text: str) -> list[Value]:
    """Small measures and short codes, which only count on a new subject."""
    values = _values_in(text[:_MAX_CHARS]) if _HINT.search(text) else ()
    return [value for value in values if _is_minor(value) and not _is_specific(value)]


def not_quoted_in(claims: list[Value], source: str) -> list[Value]:
    folded = source.casefold() if claims else ""
    return [
        claim
        for claim in claims
        if not _is_quoted(claim, folded) and not _is_abbreviated(claim, source)
    ]


def on_new_subjects(claims: list[Value], text: str, source: str) -> list[Value]:
    """The claims in those clauses of the text whose other words are mostly not in the source."""
    folded = source.casefold() if claims else ""

    def is_new(claim: Value) -> bool:
        start, end = clause_around(text, claim.start, claim.end)
        around = f"{text[start : claim.start]} {text[claim.end : end]}".casefold()
        words = {word[:4] for word in WORD.findall(around) if stem(word)}
        count = sum(word not in folded for word in words)
        return count >= _MIN_NEW_WORDS and count >= _MIN_NEW_SHARE * len(words)

    return list(filter(is_new, claims)) if claims and is_readable(text) else []


@lru_cache(maxsize=8)
def _values_in(text: str) -> list[Value]:
    return [v for v in find_values(text) if not _NO_VALUE_AFTER.search(text, v.start - 5, v.start)]


def _is_minor(value: Value) -> bool:
    if value.kind == "id":
        return _CODE.fullmatch(value.text) is not None
    return is_measure(value.unit) and bool(value.amounts) and value.amounts[0][0] > 1


def _is_abbreviated(claim: Value, source: str) -> bool:
    initials = "".join(word[0] for word in re.split("[ -]", claim.text) if word).upper()
    return claim.kind == "name" and re.search(rf"\b{initials}[A-Z]?\b", source) is not None


def _is_specific(value: Value) -> bool:
    if _PLACEHOLDER.search(value.text):
        return False
    if value.kind == "id":
        return "@" in value.text or sum(map(str.isdigit, value.key)) >= _MIN_ID_DIGITS
    if value.kind != "number":
        return value.kind in ("url", "citation", "date", "time", "name")
    if value.unit == "ordinal" or not value.amounts:
        return False
    amount, step = value.amounts[0]
    # A model chooses such a number itself: a confidence, or a buffer's size. Not so a p-value.
    if (value.field not in (None, "p") and amount < 1) or (
        amount >= 256 and math.log2(amount).is_integer()
    ):
        return False
    if amount == 0 or (amount == 100 and value.unit != "money"):  # As in 100% or per 100 km.
        return False
    return amount >= _MIN_PLAIN_NUMBER or step < 1 or value.unit in ("money", "percent")


def _is_quoted(claim: Value, source: str) -> bool:
    text = claim.text.casefold()
    if claim.kind == "name":  # One word of it will do.
        starts = [word[:5] for word in re.split("[ -]", text) if len(word) > 2]
        if any(start in source for start in starts):
            return True
        unaccented = fold(source)
        return any(fold(start) in unaccented for start in starts)
    if claim.kind == "citation":
        return text.split()[0] in source or (not text.isascii() and claim.key in fold(source))
    if claim.kind == "url":
        address = re.sub(r"\A(?:https?://)?(?:www\.)?|/?(?:#.*)?\Z", "", text)
        # It may be put together from a repository's name and an issue's number, say.
        parts = [part in source for part in address.split("/")[1:]]
        return address in source or (sum(parts) >= 3 and parts[-1] and text[-1].isdigit())
    if claim.kind in ("id", "date", "time"):
        return text in source
    text = f"+{text}" if claim.sign > 0 else text
    start = source.find(text)
    while start >= 0:
        # It must be the whole of a number, and not a part of a longer one.
        before, after = (
            source[max(start - 2, 0) : start],
            source[(end := start + len(text)) : end + 2],
        )
        is_tail = re.search(r"\d[.,]?\Z", before)
        if not is_tail and not (text[-1].isdigit() and re.match(r"[.,]?\d", after)):
            return True
        start = source.find(text, start + 1)
    return False
