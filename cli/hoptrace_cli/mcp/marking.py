"""Marks traced text as data, in a form that the text cannot break out of.

Each row is one line of JSON between two tags. A row has no line break and no `<`, so it cannot
close the block, or imitate the tags of an assistant's own prompt.
"""

import json
import re
from itertools import islice
from typing import Any

from hoptrace_analysis.formatting.escape import to_json_value

OPEN, CLOSE = "<trace_data>", "</trace_data>"
_NOT_PLAIN = re.compile("[^ -;=-~]")  # All but printable ASCII, and `<`.
# `<` and its look-alikes, and the variation selectors, which are printable but can hide text.
_MISLEADING = re.compile(
    "[<\u2039\u2329\u27e8\u3008\ufe64\uff1c\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


def encode(row: Any) -> str:
    """Return a row as one line of JSON, with invisible characters as visible escapes."""
    text = json.dumps(to_json_value(row), ensure_ascii=False, separators=(",", ":"))
    return _NOT_PLAIN.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable() and not _MISLEADING.match(character):
        return character
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else json.dumps(character)[1:-1]


def size(text: str) -> int:
    return len(text.encode())


def encode_within(row: Any, max_bytes: int) -> tuple[str, bool]:
    """Encode a row, cutting its longest values until it fits. Also return whether any was cut."""
    limit = max_bytes
    while size(line := encode(shortened := _shorten(row, limit))) > max_bytes and limit:
        limit = limit * 2 // 3
    return line, shortened != row


def cut(text: str, limit: int) -> str:
    """Keep the two ends of a long text. The end of a prompt is its newest part."""
    if len(text) <= limit + 32:  # The mark would take more room than it saves.
        return text
    half = limit // 2
    return f"{text[:half]}[… {len(text) - 2 * half:,} characters cut …]{text[len(text) - half :]}"


def _shorten(value: Any, limit: int) -> Any:
    if isinstance(value, str):
        return cut(value, limit)
    if isinstance(value, list):
        more = [f"[… {len(value) - limit:,} values cut …]"] if len(value) > limit else []
        return [_shorten(item, limit) for item in value[:limit]] + more
    if isinstance(value, dict):
        kept = {cut(k, limit): _shorten(v, limit) for k, v in islice(value.items(), limit)}
        return kept | ({"…": f"{len(value) - limit:,} values cut"} if len(value) > limit else {})
    return value
