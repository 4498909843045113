"""A phrase to search for, as regular expressions that both RE2 and Python accept.

Spans are stored as JSON, whose values are often JSON again, and each emitter escapes different
characters. Decoding every span would be slow, so the pattern accepts every way to write the phrase.
"""

import json
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

from hoptrace_analysis.errors import HoptraceError

MAX_CHARS = 500
_SPACE = r"(?:[\s\xa0]|\\+(?:[nrt]|u00a0|u000[9ad]))+"
# Keyboards and models differ in the quotation marks that they write.
_ALIKE = ('"“”„', "'\u2018\u2019", "σς")
_ESCAPE = r"\\+u[0-9a-f]{4}"
# Ends between two characters of the text, so that "2026" is not found in the escape of "…".
_BETWEEN_CHARACTERS = rf"(?:^|[^\\0-9a-fu])(?:[0-9a-fu]|{_ESCAPE}|\\+[a-f])*"
# What follows a name in `"name": `, `'name': ` or `name='value'` is none of these.
_NOT_A_KEY = r"""[\w.-]*(?:[^\w.\\"'=-]|\\+[^\\"']|\\*["'][^:]|=(?:[^\\"'<\[{(N]|N[^o]))"""
_QUOTED_IN_PROSE = r"""\w\w \\*["']"""
# A character that is escaped as a surrogate pair, four levels deep, takes this many.
_MAX_ESCAPED_CHARS = 26


@dataclass(frozen=True)
class Phrase:
    """It matches whatever the letter case, the form of its accents, or the space between words."""

    text: str

    @classmethod
    def parse(cls, text: str | None) -> "Phrase | None":
        """Return None if the text is blank."""
        if text is not None and not isinstance(text, str):
            raise HoptraceError(f"the text to search for is {text!r}; give a string")
        words = unicodedata.normalize("NFC", " ".join((text or "").split()))
        try:
            words.encode()
        except UnicodeError:
            raise HoptraceError("the text to search for is not valid UTF-8") from None
        if len(words) > MAX_CHARS:
            raise HoptraceError(
                f"the text to search for has {len(words):,} characters; "
                f"shorten it to {MAX_CHARS} at most"
            )
        return cls(words) if words else None

    @cached_property
    def pattern(self) -> str:
        """Matches the phrase in plain text, and in JSON that is nested to any depth."""
        return "(?i)" + "".join(map(_any_spelling, _characters(self.text)))

    @cached_property
    def in_values(self) -> str:
        """Like `pattern`, but not in a key or an escape. A character must follow the phrase."""
        first, last = self.text[0].lower(), self.text[-1]
        before = ""
        if first in "nrtu":  # After fewer backslashes, the letter is part of an escape.
            before = r"(?:^|[^\\]|\\{4})"
        elif first in "0123456789abcdef":
            before = _BETWEEN_CHARACTERS + r"\\*"
        phrase = self.pattern.removeprefix("(?i)")
        if re.fullmatch(r"[\w.-]+", self.text):
            return f"(?i){before}{phrase}{_NOT_A_KEY}|{_QUOTED_IN_PROSE}{phrase}"
        return f"(?i){before}{phrase}" + ("[^:]" if last in "\"'" else "")

    @cached_property
    def quick_test(self) -> str:
        """Matches wherever `pattern` does. RE2 finds it sooner, as it is one run of ASCII."""
        plain = (c if c.isascii() and c.isalnum() else " " for c in _characters(self.text))
        word = max("".join(plain).split(" "), key=len)
        return "".join(f"[{c.upper()}{c.lower()}]" for c in word)

    @property
    def parameters(self) -> dict[str, str]:
        """The patterns, as a query's parameters."""
        return {"phrase": self.pattern, "in_values": self.in_values, "quick_test": self.quick_test}

    def find_in(self, text: str) -> list[tuple[int, int]]:
        """Where each occurrence starts and ends in a plain text."""
        return [match.span() for match in re.finditer(self.pattern, text)]

    @property
    def max_stored_chars(self) -> int:
        """The most characters that the phrase is likely to take in a stored span."""
        decomposed = unicodedata.normalize("NFD", self.text)
        return sum(1 if c.isascii() and c.isalnum() else _MAX_ESCAPED_CHARS for c in decomposed)


def has_phrase(column: str, pattern: str = "$phrase") -> str:
    """SQL that is true if the column has the phrase whose `parameters` the query is given."""
    return f"if(regexp_matches({column}, $quick_test), regexp_matches({column}, {pattern}), false)"


def _characters(text: str) -> list[str]:
    """Split a text into characters, each with its accents."""
    found: list[str] = []
    for character in text:
        if found and unicodedata.combining(character):
            found[-1] += character
        else:
            found.append(character)
    return found


def _any_spelling(character: str) -> str:
    if character == " ":
        return _SPACE
    if character == "\\":
        return r"\\+"
    if character.isascii() and character.isalnum():
        return character
    lower = character.lower()
    cases = {character, lower, character.upper(), character.casefold()}
    cases.update(*(alike for alike in _ALIKE if lower in alike))
    forms = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}
    return f"(?:{'|'.join(sorted(''.join(map(_raw_or_escaped, form)) for form in forms))})"


def _raw_or_escaped(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    units = f"u{code:04x}" if code <= 0xFFFF else json.dumps(character)[2:-1].replace("\\", r"\\+")
    raw = f"\\x{code:02x}" if character.isascii() else character
    backslashes = r"\\*" if character in "\"'/" else ""
    return rf"(?:{backslashes}{raw}|\\+{units})"
