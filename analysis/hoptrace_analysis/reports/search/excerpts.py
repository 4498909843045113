"""Turns stored text around a phrase into one readable line."""

import re

from hoptrace_analysis.reports.search.phrase import Phrase

_BEFORE_CHARS, _AFTER_CHARS = 40, 80
_MAX_LEVELS = 4
_STRING_START = re.compile(r"""["'](?:: ?|, ?)\[?\\*["']|[\[{(=]\\*["']""")
_STRING_END = re.compile(r"""\\*["'](?:, ?\\*["']|[}\])]|,? *$|, +[,}])""")
_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|(["'\\/])|[nrt])""")
_LOOKS_ESCAPED = re.compile(r"""\\u[0-9a-fA-F]{4}|\\["'\\]|\\n(?![a-z])""")


def of_plain(text: str, phrase: Phrase) -> str:
    """The first place with the phrase, and a few words on each side."""
    line = " ".join(text.split())
    start, end = next(iter(phrase.find_in(line)), (0, 0))
    return _around(line[:start], line[start:end], line[end:])


def of_stored(text: str, phrase: Phrase) -> str:
    """The same for a part of a span's JSON. The line stays within the string with the phrase."""
    value = re.search(phrase.in_values, text)
    match = re.compile(phrase.pattern).search(text, value.start() if value else 0)
    start, end = match.span() if match else (0, 0)
    before, words, after = text[:start], text[start:end], text[end:]
    parts = [_STRING_START.split(before)[-1], words, _STRING_END.split(after)[0]]
    for level in range(_MAX_LEVELS):
        is_json = level == 1 and '":' in text.partition('":')[2]
        if level and not is_json and not _LOOKS_ESCAPED.search(text):
            break
        text, *parts = map(_unescape, (text, *parts))
    return _around(*(re.sub(r"\s+", " ", part) for part in parts))


def _unescape(text: str) -> str:
    """Remove one level of escapes. Unlike a JSON parser, this accepts a fragment."""
    units = _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else m[2] or " ", text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _around(before: str, words: str, after: str) -> str:
    if len(before) > _BEFORE_CHARS:
        kept = before[-_BEFORE_CHARS:]
        before = "…" + re.sub(r"^\S{0,15} ", "", kept)
    if len(after) > _AFTER_CHARS:
        after = re.sub(r" \S{0,15}$", "", after[:_AFTER_CHARS]) + "…"
    return (before + words + after).strip()
