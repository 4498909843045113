"""What a sentence does: whether it denies, admits, asks, reports or is only polite."""

import re

from hoptrace_analysis.text.phrases import Phrases
from hoptrace_analysis.text.vocabulary import (
    ALL_CLEAR,
    ASKING,
    AUXILIARY,
    CALCULATION,
    COMPOSE,
    CONDITION,
    CONTEXT,
    COURTESY,
    DONE,
    FAILED,
    GENERAL,
    INVENT,
    NEGATION,
    REGRET,
    SETBACK,
    THANKS,
    UNABLE,
    VACANT,
)
from hoptrace_analysis.text.words import stems

_INABILITY = Phrases(UNABLE)
_REGRET = Phrases(REGRET)
_VACANT = Phrases(VACANT)
_COMPOSE = re.compile(rf"\A\W*(?:\w+\W+){{0,3}}(?:{COMPOSE})\b", re.IGNORECASE)
_INVENT = Phrases(INVENT)
_GENERAL = Phrases(GENERAL)
_CONTEXT = Phrases(CONTEXT)
_OTHER_LETTER = re.compile(r"[^\W\d_a-zàáâãäæçèéêëìíîïñòóôõöœùúûüÿßºªµμ²³]")
# A negative word, with the few words on either side of it.
_NEGATIVE = re.compile(
    rf"(?:\b\w+[ -]){{0,3}}(?:\b(?:{FAILED}|{SETBACK}|{NEGATION}|failing|without|zero|empty|down"
    r"|pending|only|except|sin)\b|(?<![\w.,])0(?![.,]?\d))(?:[ :-]+\w+){0,4}",
    re.IGNORECASE,
)
_NEGATION = re.compile(rf"\b(?:{NEGATION}|without)\b", re.IGNORECASE)
_ABSENCE = re.compile(rf"\b(?:{FAILED}|missing|false|null|free|0|n|un\w+)\b|\[\]", re.IGNORECASE)
_AUXILIARY = Phrases(AUXILIARY)
_CONDITION = re.compile(rf"\b(?:{CONDITION}|{NEGATION})\b", re.IGNORECASE)
_THANKS = re.compile(rf"\A\W*(?:\w+\W+){{0,4}}(?:{THANKS})\b", re.IGNORECASE)
_DONE = Phrases(DONE)
_CALCULATION = re.compile(rf"[=×≈]|\dx\b|\b(?:{CALCULATION})", re.IGNORECASE)
_ALL_CLEAR = re.compile(rf"\b(?:{ALL_CLEAR})", re.IGNORECASE)
_COURTESY = Phrases(COURTESY)
_ASKING = re.compile(rf"\?(?:\s|\Z)|？|\b(?:{ASKING})\b", re.IGNORECASE)
SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=\S))+[.!?]?")
_SHORT_CHARS = 240
_END_CHARS = 400
_MAX_ANSWER_CHARS = 20_000


def admits_failure(answer: str, about: str | None = None) -> bool:
    """Whether the answer says that something did not work.

    A denial counts too, if it is on the subject of the text `about`, or that is None.
    """
    # "Sorry for the wait. It has been refunded" admits nothing.
    if _INABILITY.search(answer) or (_REGRET.search(answer) and not reports_done(answer)):
        return True
    subject = stems(about or "")
    denials = _NEGATIVE.findall(without_all_clears(answer[:_MAX_ANSWER_CHARS]))
    return any(about is None or not subject.isdisjoint(stems(denial)) for denial in denials)


def is_negated(text: str) -> bool:
    return _NEGATION.search(text) is not None


def may_be_negated(text: str) -> bool:
    """Whether it has a negation, or a value or a word that can stand for one."""
    return is_negated(text) or _ABSENCE.search(text) is not None


def is_statement(text: str) -> bool:
    """Whether it says something about a thing, rather than only naming it."""
    return _AUXILIARY.search(text) is not None


def is_condition(text: str) -> bool:
    """Whether a clause of a request limits what is wanted, as "only" and "must" do."""
    return _CONDITION.search(text) is not None


def is_general(sentence: str) -> bool:
    """Whether it gives advice or general knowledge, rather than a fact of the case."""
    return _GENERAL.search(sentence) is not None


def is_small_talk(request: str) -> bool:
    is_question = "?" in request or _ASKING.search(request) or "please" in request.lower()
    return len(request) < _SHORT_CHARS and not is_question and _THANKS.search(request) is not None


def reports_done(answer: str) -> bool:
    return _DONE.search(answer[:_MAX_ANSWER_CHARS]) is not None


def is_calculation(sentence: str) -> bool:
    return _CALCULATION.search(sentence) is not None


def asks_back(answer: str) -> bool:
    return _ASKING.search(answer[-_END_CHARS:]) is not None


def statements(answer: str) -> list[str]:
    """The answer's sentences, without its questions and courtesies."""
    sentences = SENTENCE.findall(answer[:_MAX_ANSWER_CHARS])
    return [each for each in sentences if not _ASKING.search(each) and not _COURTESY.search(each)]


def without_all_clears(text: str) -> str:
    """Remove phrases such as "no errors", which are negative only in form."""
    return _ALL_CLEAR.sub("", text)


def is_readable(text: str) -> bool:
    """Whether it may be in a language whose phrases are known, going by its letters."""
    sample = text[:_END_CHARS].lower()
    return sample.isascii() or len(_OTHER_LETTER.findall(sample)) <= len(sample) / 50


def says_vacant(answer: str) -> bool:
    return _VACANT.search(answer[:_END_CHARS]) is not None


def asks_for_words(request: str) -> bool:
    """Whether it asks for a text to be written, reworded or explained."""
    return _COMPOSE.match(request) is not None


def asks_to_invent(request: str) -> bool:
    return _INVENT.search(request[:_SHORT_CHARS]) is not None


def gives_context(request: str) -> bool:
    """Whether it has material to answer from pasted in."""
    return len(request) > _SHORT_CHARS or _CONTEXT.search(request) is not None
