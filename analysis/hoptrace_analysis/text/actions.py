"""Tells changing something from finding something out, in requests and in answers."""

import re
from functools import lru_cache

from hoptrace_analysis.text import sentences
from hoptrace_analysis.text.vocabulary import ACTED, ACTION, DONE, LOOKUP, SUCCEEDED

_WORD = re.compile(r"[^\W\d_]+")
_TOKEN = re.compile(r"\w+")
_DONE_PHRASE = re.compile(rf"\b(?:in place|on its way|{DONE})\b")
# A verb is a request if it starts a clause. In German, it may end one.
_CLAUSE_START = re.compile(
    r"(?:\A|[.!?:;,\n]|\b(?:and|then|please|you|to|bitte|und|et|tu|y|e|en)\b)\W*+(?=(\w++)(?!:))"
    r"|\b(\w+en)(?=[.,!]| \(|\Z)"
)
_CHECK_IN = re.compile(r"\bcheck (?:\w+ )?in\b|\bback up\b")
_REQUEST_CHARS, _BRIEF_CHARS = 400, 600
_OPENING_CHARS, _OPENING_SENTENCES = 240, 3


def asks_for_action(request: str) -> bool:
    """A long brief has some such verb whatever it asks for, so only its first sentence counts."""
    if len(request) > _BRIEF_CHARS:
        request = "".join(sentences.SENTENCE.findall(request[:_REQUEST_CHARS])[:1])
    request = request[:_REQUEST_CHARS].lower()
    verbs = map("".join, _CLAUSE_START.findall(request))
    return any(map(_is_action, verbs)) or _CHECK_IN.search(request) is not None


def asks_to_find(request: str) -> bool:
    first_word = _WORD.search(request)
    is_lookup = first_word and re.fullmatch(LOOKUP, first_word[0].lower())
    return bool(is_lookup) or "?" in request[:_REQUEST_CHARS]


def claims_action(answer: str) -> bool:
    """Whether it opens by saying that something was done."""
    opening = sentences.SENTENCE.findall(answer[:_OPENING_CHARS].lower())[:_OPENING_SENTENCES]
    # In "it is refunded, and there is no need to return it", the negation is about something else.
    clauses = (sentence.partition(", and ")[0] for sentence in opening)
    return any(_says_done(each) and not sentences.is_negated(each) for each in clauses)


def _says_done(clause: str) -> bool:
    # Looking each word up is many times faster than trying every verb at every letter.
    return any(map(_is_acted, _TOKEN.findall(clause))) or bool(_DONE_PHRASE.search(clause))


@lru_cache(maxsize=20_000)
def _is_acted(word: str) -> bool:
    return re.fullmatch(rf"(?:{ACTION})(?:d|\w?ed)|{SUCCEEDED}|{ACTED}", word) is not None


@lru_cache(maxsize=20_000)
def _is_action(word: str) -> bool:
    return re.fullmatch(ACTION, word) is not None
