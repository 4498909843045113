"""Puts numbers that are written as words, such as `twelve`, in digits."""

import re
from typing import NamedTuple

from hoptrace_analysis.text.words import language_of

_TOKEN = re.compile(r"[^\W\d_]+|\d+|[^\w\s-]|(?<!\w)-")
_AND_A_HALF = re.compile(r"\b(?:an?|one|(\d{1,3})) +(?:([a-z]+) )?and a half\b")
_NUMERATORS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "seven": 7, "nine": 9}
_DENOMINATORS = {"third": 3, "quarter": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}
_FRACTION = re.compile(
    rf"(?i)\b({'|'.join(_NUMERATORS)})[ -]({'|'.join(_DENOMINATORS)})s?\b"
    r"(?! (?:past|to|time)\b)"
    r"(?:(?<=s)|(?= (?:of|full|off|more|less)\b))"
)
_MAX_CHARS = 20_000  # A longer text is a document or data, whose figures are in digits.


class _Token(NamedTuple):
    """A word, with the methods that text2num asks for."""

    match: re.Match[str]

    def text(self) -> str:
        return self.match[0]

    def nt_separated(self, _previous: object) -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return False


def with_digits(text: str, language: str | None = None) -> str:
    """The result is as long as the text, so that a position in one is a position in the other."""
    language = language or language_of(text)
    if language is None or len(text) > _MAX_CHARS:
        return text
    from text_to_num import find_numbers

    text = _FRACTION.sub(_as_percentage, text)
    tokens = [_Token(match) for match in _TOKEN.finditer(text)]
    for number in find_numbers(tokens, language, threshold=2):
        start, end = tokens[number.start].match.start(), tokens[number.end - 1].match.end()
        # In "1.2 million", the word is not a number of its own.
        is_scale = text[max(start - 2, 0) : start].strip()[-1:].isdigit()
        is_fraction = number.is_ordinal and text[:start].endswith((" a ", "one "))
        if not is_scale and not is_fraction and len(number.text) <= end - start:
            text = text[:start] + number.text.rjust(end - start) + text[end:]
    return _AND_A_HALF.sub(_as_decimal, text)


def _as_percentage(fraction: re.Match[str]) -> str:
    share = _NUMERATORS[fraction[1].lower()] / _DENOMINATORS[fraction[2].lower()]
    return f"~{share:.0%}".rjust(len(fraction[0]))


def _as_decimal(amount: re.Match[str]) -> str:
    return f"{amount[1] or 1}.5 {amount[2] or ''}".rstrip().rjust(len(amount[0]))
