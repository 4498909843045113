"""Reads the TOML files that users write. Each error names its line and its fix."""

import hashlib
import json
import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from hoptrace._errors import HoptraceError, did_you_mean

QUOTING_HINT = "a name with anything but letters, digits, - and _ needs quotes"
Keys = tuple[str, ...]


class SettingsError(HoptraceError):
    """A file of settings is invalid."""


class EntryError(Exception):
    """A mistake in the entry at these keys. `reading` adds the file and the line."""

    def __init__(self, keys: Keys, problem: str) -> None:
        super().__init__(problem)
        self.keys = keys


def decode_text(data: bytes, location: str) -> str:
    """Decode a settings file that is UTF-8, with or without a BOM, or UTF-16."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{location}, line {line}: not UTF-8; save the file as UTF-8") from None


def load(text: str, location: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause, _, place = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = found[1] if found else text.rstrip().count("\n") + 1
        raise SettingsError(
            f"{location}, line {line}: not valid TOML ({cause}); text needs quotes, "
            "and so does a name with . : / or *"
        ) from None


@contextmanager
def reading(text: str, location: str) -> Iterator[dict[str, Any]]:
    """Yield the document, and turn any `EntryError` into a `SettingsError`."""
    try:
        yield load(text, location)
    except EntryError as error:
        raise SettingsError(f"{location}, line {_line_of(text, error.keys)}: {error}") from None


def digest(values: object) -> str:
    """A short hash of a file's values, which is empty if there are none."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16] if values else ""


def require_known(keys: Keys, table: Iterable[str], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            fix = did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
            raise EntryError((*keys, key), f"unknown key {key!r}; {fix}")


def _line_of(text: str, keys: Keys) -> int:
    """tomllib keeps no positions, so find the shortest prefix of the text that has the key."""
    lines = text.split("\n")

    def has_key(count: int) -> bool:
        for end in range(count, len(lines) + 1):  # A value may go on for several lines.
            try:
                node: Any = tomllib.loads("\n".join(lines[:end]) + "\n")
            except tomllib.TOMLDecodeError:
                continue
            for key in keys:
                tables = node if isinstance(node, list) else [node]
                node = next((each[key] for each in tables if key in each), None)
                if node is None:
                    return False
            break
        return True

    return bisect_left(range(len(lines)), True, key=has_key)
