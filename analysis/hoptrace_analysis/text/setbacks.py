"""The parts of a result that may mean that a request was not carried out.

These are weaker than the failures of `outcomes`, because ordinary data has them too.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from hoptrace_analysis.text.outcomes import since_recovery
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
_TURNED_AWAY = Phrases(BARRIER, UNABLE, NOT_DONE)
_TROUBLE = Phrases(TROUBLE)
_HINDRANCE = Phrases(UNFINISHED, r"(?<!\bdo )not|(?!don)\w+n['’]t|nicht|niet|não")
_OBSTACLE = Phrases(OBSTACLE, NEGATION)
_SUCCEEDED = Phrases(SUCCEEDED)
_COUNTED = Phrases(COUNTED)
_PROBLEMS = Phrases(FAILED, SETBACK, UNFINISHED, r"errors|failures|required|not|un\w+ed")
_STATUS = re.compile(r"status|state|result|outcome|estado|statut|stato|esito")
# A name and its value, in JSON, a Python dict, XML or a log.
_FIELD = re.compile(
    r"""["']?(?<![\w-])([^\W\d][\w-]*+)["']? ?[:=] ?("(?:[^"\\]|\\.)*"|'[^']*'|\[\]|\{\}|\[["{]"""
    r"""|\d[\d.,]*(?<![.,])|(?i:true|false|null|none)\b)|<(\w+)[^<>]*>([^<>]+)</\3>"""
)
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)\'""")
_TAG = re.compile(r"<[^<>]+>")
_CODE_BREAK = re.compile(
    r"(?<=[A-Z])_|(?<=[a-z])(?=NotFound)|(?<=Not)(?=Found)|(?<=Partial)(?=[A-Z])"
)
_PROSE_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?:['’]\w+)?[,.:;]?(?!\S)")
# What a document says went wrong is no report on the tool that fetched it.
_DOCUMENT = re.compile(r"https?://|\bin (?:1\d|20)\d\d\b|“")
_NOTHING = frozenset(("0", "0.0", "0.00", "false", "[]", "{}", "null", "none", ""))
_SENTENCE_WORDS, _MESSAGE_SENTENCES = 5, 3
_NOTICE_CHARS = 60
_MESSAGE_CHARS = 240
MAX_LOOKUP_CHARS, MAX_ACTION_CHARS = 600, 2000  # A longer result is a document or data.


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
    return filter(None, map(str.strip, SENTENCE.findall(text)))


def _words_of(message: str) -> str:
    """Without the names of fields, and without a noun such as "error" in the middle of data."""
    words = _CODE_BREAK.sub(" ", _FIELD.sub(lambda field: field[2] or field[4], message))
    is_notice = len(words) < _NOTICE_CHARS and _is_sentence(words) and not re.search(r"\d", words)

    def kept(noun: re.Match[str]) -> str:
        return noun[0] if is_notice or noun.start() < 2 or noun[0].isupper() else ""

    return without_all_clears(_TROUBLE.pattern.sub(kept, words))


def _is_unread(name: str, value: str, asked: set[str]) -> bool:
    if value.lower() in _NOTHING:
        is_zero = value.lower() not in ("null", "none", "")
        return is_zero and bool(_COUNTED.search(name)) and not _PROBLEMS.search(name)
    is_status = " " not in value and _STATUS.search(name)
    return bool(is_status) and _has_news(_BAD_STATUS, _spaced(value), asked)


def _is_undone(name: str, value: str, asked: set[str]) -> bool:
    if value.lower() == "false" and stems(name) & asked:
        return not _PROBLEMS.search(name)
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


@lru_cache(maxsize=4096)
def _spaced(name: str) -> str:
    return " ".join(WORD.findall(name)).lower()
