"""Searches a text for any of a list of phrases."""

import re
from collections.abc import Iterator
from functools import cached_property


class Phrases:
    """Matches whole words, in any case.

    It is compiled when first used, as compiling every list would slow the start of each command.
    """

    def __init__(self, *phrases: str) -> None:
        self._phrases = phrases

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{'|'.join(self._phrases)})\b", re.IGNORECASE)

    def search(self, text: str) -> re.Match[str] | None:
        return self.pattern.search(text)

    def match(self, text: str) -> re.Match[str] | None:
        return self.pattern.match(text)

    def fullmatch(self, text: str) -> re.Match[str] | None:
        return self.pattern.fullmatch(text)

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        return self.pattern.finditer(text)
