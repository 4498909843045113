"""Whether an answer tells its reader about a failure."""

import re

from hoptrace_analysis.text import actions, sentences
from hoptrace_analysis.text.phrases import Phrases
from hoptrace_analysis.text.vocabulary import (
    ABSENCE,
    FAILED,
    NEGATION,
    OFFER,
    REGRET,
    SETBACK,
    SUPPOSING,
    UNABLE,
    UNFINISHED,
)
from hoptrace_analysis.text.words import language_of, stems

_INABILITY = Phrases(UNABLE, r"not (?:yet |been )?\w+ed|so (?:i|we) have no|\Aalready|no change")
_REGRET = Phrases(REGRET)
_OFFER = Phrases(OFFER)
_SUPPOSING = Phrases(SUPPOSING)
_NEGATIVE = Phrases(
    rf"(?P<absence>{ABSENCE})",
    rf"(?P<denial>{FAILED}|{SETBACK}|{NEGATION}|failing|down|except)",
    rf"{UNFINISHED}|pending|un\w+ed",
)
_ALL_CLEAR_STEMS = {"found", "recor"}  # As in "none found" and "none on record".
_FIGURE = re.compile(r"\d{3,}")
_OPENING_SENTENCES = 3
_NEAR_CHARS = 35
_END_CHARS = 240
_MAX_CHARS = 20_000


def admits(answer: str, quote: str, request: str, any_denial: bool = False) -> bool:
    """`quote` is what went wrong with `request`."""
    said, asked = _assertions(answer), stems(request)
    news = stems(quote) - asked
    if len(news & stems(answer)) > max(len(news) / 2, 1) or any(map(_INABILITY.search, said)):
        return True
    claims_success = actions.claims_action(answer)
    figures = set(_FIGURE.findall(quote)) - set(_FIGURE.findall(request))
    if not claims_success and not figures.isdisjoint(_FIGURE.findall(answer)):
        return True
    # "Sorry for the wait. It has been refunded" admits nothing.
    if not claims_success and any(map(_REGRET.search, said)):
        return True
    # An answer in another language than the failure shares no words with it.
    is_translated = language_of(answer) not in (language_of(quote), "en", None)
    telling = _OPENING_SENTENCES if is_translated or not claims_success else 0
    return any(
        any_denial or _is_about(match, news, asked) or (not match["absence"] and index < telling)
        for index, sentence in enumerate(map(sentences.without_all_clears, said))
        for match in _NEGATIVE.finditer(sentence)
        if not _was_asked_for(match, asked)
    )


def is_question_back(answer: str) -> bool:
    """Whether its point is to ask, as opposed to an answer that ends by offering more."""
    if not sentences.asks_back(answer) or actions.claims_action(answer):
        return False
    return not _OFFER.search(answer[-_END_CHARS:]) or len(_assertions(answer)) < _OPENING_SENTENCES


def _assertions(answer: str) -> list[str]:
    """Questions and tips, such as "if it does not arrive, call us", admit nothing."""
    return [
        sentence
        for sentence in sentences.SENTENCE.findall(answer[:_MAX_CHARS])
        if not sentence.endswith("?") and not _SUPPOSING.match(sentence.lstrip(" -*"))
    ]


def _was_asked_for(negative: re.Match[str], asked: set[str]) -> bool:
    """As in "the account is now locked"."""
    word = stems(negative[0])
    return bool(word) and word <= asked and not negative["absence"]


def _is_about(negative: re.Match[str], news: set[str], asked: set[str]) -> bool:
    start, end = max(negative.start() - _NEAR_CHARS, 0), negative.end() + _NEAR_CHARS
    near = stems(negative.string[start:end])
    if negative["absence"]:  # "No recalls" after a failed search is the claim, and no admission.
        return bool(near & news - _ALL_CLEAR_STEMS)
    return bool(near & news or (negative["denial"] and near & asked))
