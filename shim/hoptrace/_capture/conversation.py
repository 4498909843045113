"""Splits a prompt's JSON into its messages, and keeps the text of each as it was written."""

import json
import re
from typing import NamedTuple

from hoptrace._capture.redact import is_secret_name

# Where the requests of providers and frameworks keep their messages.
LIST_KEYS = ("messages", "contents", "input", "prompt")
# LangChain has a list within the list, for the first prompt of a batch.
_LIST_START = re.compile(rf'(?:\A|"({"|".join(LIST_KEYS)})"\s*:)\s*\[\s*(?:\[\s*(?=\{{))?')
_COMMA = re.compile(r"\s*,\s*")
_decode = json.JSONDecoder().raw_decode


class Conversation(NamedTuple):
    frame: str  # The prompt's JSON, with its list of messages emptied.
    key: str | None  # The name of that list, unless it is the whole prompt.
    messages: list[str]  # The JSON of each.
    separator: str = ","

    def list_position(self) -> int | None:
        """Where in the frame the messages go, unless masking has removed their list."""
        name = rf'"{self.key}"\s*:' if self.key else r"\A"
        match = re.search(rf"{name}[\s\[]*\[\s*(?=\])", self.frame)
        return match.end() if match else None

    def text(self) -> str:
        if (position := self.list_position()) is None:
            return self.frame
        return self.frame[:position] + self.separator.join(self.messages) + self.frame[position:]

    def has_secret_pair(self) -> bool:
        """In `["password", "x"]`, one item gives the next away, so they cannot be masked apart."""
        return any(text[0] == '"' and is_secret_name(text[-32:-1]) for text in self.messages[:-1])


def split(text: str) -> Conversation | None:
    """Return None unless `text` is JSON with a list of messages. Of several, take the longest."""
    longest: list[tuple[int, int]] = []
    key, position, most_chars = None, 0, 0
    try:
        while match := _LIST_START.search(text, position):
            ranges = _item_ranges(text, match.end())
            position = ranges[-1][1] if ranges else match.end()
            # Tokens come in lists too, as do the texts of an embedding's input.
            is_chat = text.startswith("{" if match[1] == "input" else ("{", "[", '"'), match.end())
            if is_chat and position - match.end() > most_chars:
                longest, key, most_chars = ranges, match[1], position - match.end()
        if not longest:
            return None
        frame = text[: longest[0][0]] + text[longest[-1][1] :]
        json.loads(frame)
    except (ValueError, RecursionError):
        return None
    return Conversation(frame, key, [text[a:b] for a, b in longest], separators_of(text)[0])


def separators_of(text: str) -> tuple[str, str]:
    """Return the separators that JSON text was written with. A redaction rule may expect them."""
    return (", ", ": ") if text.startswith(" ", text.find('":') + 2) else (",", ":")


def _item_ranges(text: str, position: int) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    while not text.startswith("]", position):
        end = _decode(text, position)[1]
        ranges.append((position, end))
        if not (comma := _COMMA.match(text, end)):
            break
        position = comma.end()
    return ranges
