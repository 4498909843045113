"""The parts of a result that may mean that a request was not carried out.

These are weaker than the failures of `outcomes`, because ordinary data has them too.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from hoptrace_analysis.text.outcomes import may_be_negative, since_recovery
from hoptrace_analysis.text.phrases import Phrases
from hoptrace_analysis.text.sentences import SENTENCE, without_all_clears
from hoptrace_analysis.text.vocabulary import (
    BARRIER,
    COUNTED,
    FAILED,
    NEGATION,
    NOT_DONE,
    OBSTACLE,
    SETBACK,
    SUCCEEDED,
    TROUBLE,
    UNABLE,
    UNFINISHED,
)
from hoptrace_analysis.text.words import WORD, language_of, stems

_SETBACK = Phrases(FAILED, UNABLE, SETBACK, NOT_DONE)
_BAD_STATUS = Phrases(FAILED, SETBACK, "cancell?ed")
_PLAIN = Phrases(UNABLE, NOT_DONE)
_TURNED_AWAY = Phrases(BARRIER, UNABLE, NOT_DONE)
_TROUBLE = Phrases(TROUBLE)
_HINDRANCE = Phrases(
    UNFINISHED, r"(?<!\bdo )not|(?!don)\w+n['’]t|0 (?:\w+ )?\w+ed|nothing|nicht|niet|não|non(?= )"
)
_OBSTACLE = Phrases(OBSTACLE, NEGATION)
_SUCCEEDED = Phrases(SUCCEEDED)
_COUNTED = Phrases(COUNTED)
_PROBLEMS = Phrases(FAILED, SETBACK, UNFINISHED, r"errors|failures|required|not|un\w+ed")
# Each phrase above is one of these words, or has one.
_CUE = Phrases(
    FAILED,
    UNABLE,
    SETBACK,
    UNFINISHED,
    OBSTACLE,
    NEGATION,
    r"false|errors|failures|cancell?ed|un\w+|up|out|back|sign|log|session|again|later|subscribe",
    r"human|moment|javascript|dry|too|hold|list|pending|mode|attente|attesa|before|only|full",
)
_EMPTY_VALUE = re.compile(r"(?<![\w.,])0(?![.,]?0*[1-9]|\w)|\[\]|\{\}")
_STATUS = re.compile(r"status|state|result|outcome|response|ergebnis|estado|statut|stato|esito")
# A name and its value, in JSON, a Python dict, XML or a log.
_FIELD = re.compile(
    r"""["']?(?<![\w-])([^\W\d][\w-]*+)["']? ?[:=] ?("(?:[^"\\]|\\.)*"|'[^']*'|\[\]|\{\}|\[["{]"""
    r"""|\d[\d.,]*(?<![.,])|(?i:true|false|null|none)\b)|<(\w+)[^<>]*>([^<>]+)</\3>"""
)
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)\'""")
# Rules and questions in a document report nothing.
_INSTRUCTION = re.compile(r"(?i)\?\Z|\b(?:do not|don['’]t|never|if)\b")
_TAG = re.compile(r"<[^<>]+>")
_CODE_BREAK = re.compile(
    r"(?<=[A-Z])_|_(?=failed)|(?<=[a-z])(?=NotFound)|(?<=Not)(?=Found)|(?<=Partial)(?=[A-Z])"
)
_PROSE_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?:['’]\w+)?[,.:;]?(?!\S)")
# What a document says went wrong is no report on the tool that fetched it.
_DOCUMENT = re.compile(r"https?://|\bin (?:1\d|20)\d\d\b|“")
_NOTHING = frozenset(("0", "0.0", "0.00", "false", "[]", "{}", "null", "none", ""))
_SENTENCE_WORDS, _MESSAGE_SENTENCES = 5, 3
_NOTICE_CHARS = 60
_MESSAGE_CHARS = 240
MAX_LOOKUP_CHARS, _MAX_ACTION_CHARS = 600, 2000  # A longer result is a document or data.


def may_have_any(result: str) -> bool:
    """A quick test that spares most results the searches below."""
    return len(result) <= _MAX_ACTION_CHARS and any(map(_has_cue, result.split()))


def after_action(result: str, request: str) -> list[str]:
    """The fields and sentences which suggest that a change was not made."""
    asked, fields = stems(request), _fields(result)
    found = [quote for name, value, quote in fields if _is_undone(name, value, asked)]
    has_succeeded = any(_is_good(name, value) for name, value, _ in fields)
    for message in _messages(result if _is_data(result) else since_recovery(result)):
        words = _words_of(message)
        if _has_news(_SETBACK, words, asked) or (not has_succeeded and _hinders(words, asked)):
            found.append(message)
    return found


def after_lookup(result: str, request: str) -> list[str]:
    """Those which suggest that the result is not what was to be read, like a page to sign in."""
    if _DOCUMENT.search(result):
        return []
    asked = stems(request)
    found = [quote for name, value, quote in _fields(result) if _is_unread(name, value, asked)]
    messages = list(_messages(result))
    is_one_message = (
        sum(map(len, messages)) <= _MESSAGE_CHARS and len(messages) <= _MESSAGE_SENTENCES
    )
    phrases = _SETBACK if is_one_message else _TURNED_AWAY
    return found + [each for each in messages if _has_news(phrases, _words_of(each), asked)]


def plain_reports(result: str, request: str) -> list[str]:
    """Those which say in so many words that something was not done, whatever was asked."""
    if not may_be_negative(result):
        return []
    asked = stems(request)
    found = [
        quote
        for name, value, quote in _fields(result)
        if _STATUS.search(name) and _is_unread(name, value, asked)
    ]
    return found + [each for each in _messages(result) if _has_news(_PLAIN, _words_of(each), asked)]


def _is_data(result: str) -> bool:
    return result.lstrip().startswith(("{", "[{"))


def _fields(result: str) -> list[tuple[str, str, str]]:
    """Each field's name as words, its value, and its text."""
    return [
        (_spaced(match[1] or match[3]), (match[2] or match[4]).strip("\"'"), match[0])
        for match in _FIELD.finditer(result)
    ]


def _messages(result: str) -> Iterator[str]:
    if _is_data(result):
        return (text for pair in _STRING.findall(result) if " " in (text := "".join(pair)))
    text = _TAG.sub("\n", result) if result.lstrip().startswith("<") else result
    sentences = map(str.strip, SENTENCE.findall(text))
    return (each for each in sentences if each and not _INSTRUCTION.search(each))


def _words_of(message: str) -> str:
    """Without the names of fields, and without a noun such as "error" in the middle of data."""
    words = _CODE_BREAK.sub(" ", _FIELD.sub(lambda field: field[2] or field[4], message))
    is_notice = len(words) < _NOTICE_CHARS and _is_sentence(words) and not re.search(r"\d", words)

    def kept(noun: re.Match[str]) -> str:
        is_heading = noun.start() < 2 and noun[0].lower().startswith(("err", "fehl"))
        return noun[0] if is_notice or is_heading or noun[0].isupper() else ""

    return without_all_clears(_TROUBLE.pattern.sub(kept, words))


def _is_unread(name: str, value: str, asked: set[str]) -> bool:
    if value.lower() in _NOTHING:
        is_zero = value.lower() not in ("null", "none", "")
        return is_zero and bool(_COUNTED.search(name)) and not _PROBLEMS.search(name)
    is_status = " " not in value and _STATUS.search(name)
    return bool(is_status) and _has_news(_BAD_STATUS, _spaced(value), asked)


def _is_undone(name: str, value: str, asked: set[str]) -> bool:
    if value.lower() == "false" and stems(name) & asked:
        return not _has_news(_PROBLEMS, name, asked)
    if value.lower() in _NOTHING:
        return _is_unread(name, value, asked)
    if " " in value:
        return False
    if _STATUS.search(name) and _has_news(_HINDRANCE, _spaced(value), asked):
        return True
    return _has_news(_PROBLEMS, name, asked) or _is_unread(name, value, asked)


def _is_good(name: str, value: str) -> bool:
    if value.lower() == "true":
        return _SUCCEEDED.fullmatch(name) is not None
    return bool(_STATUS.search(name) and _SUCCEEDED.fullmatch(value))


def _hinders(message: str, asked: set[str]) -> bool:
    return _has_news(_HINDRANCE, message, asked) or (
        _is_sentence(message) and _has_news(_OBSTACLE, message, asked)
    )


def _is_sentence(text: str) -> bool:
    return len(_PROSE_WORD.findall(text)) >= _SENTENCE_WORDS and language_of(text) is not None


def _has_news(phrases: Phrases, text: str, asked: set[str]) -> bool:
    """Words that the request has too are no news, as in "rolled back" after a rollback."""
    found = (stems(match[0]) for match in phrases.finditer(text))
    return any(not words or not words <= asked for words in found)


@lru_cache(maxsize=20_000)
def _has_cue(token: str) -> bool:
    words = token, _spaced(token)
    return _EMPTY_VALUE.search(token) is not None or any(map(_CUE.search, words))


@lru_cache(maxsize=4096)
def _spaced(name: str) -> str:
    return " ".join(WORD.findall(name)).lower()
