"""Escapes traced text and values so that they are safe in a terminal, a page or a spreadsheet."""

import json
import math
import re
from collections.abc import Iterator
from datetime import date, time, timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

# Control characters, surrogates, and characters that break a line or change its direction.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A spreadsheet evaluates a cell as a formula if it starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Replace each unprintable character, including newlines, with its Python escape sequence."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Like `printable`, but keep the newlines."""
    return "\n".join(map(printable, text.split("\n")))


def to_json_value(value: Any) -> Any:
    """Convert a value to JSON's types. NaN and infinity become null, because JSON has neither."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {str(key): to_json_value(item) for key, item in value.items()}
        case list():
            return [to_json_value(item) for item in value]
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return value.hex()
    return str(value)


def csv_rows(frame: "pl.DataFrame") -> Iterator[list[Any]]:
    """Yield the header and then the rows, escaped and ready for `csv.writer`."""
    yield [_csv_cell(name) for name in frame.columns]
    for row in frame.iter_rows():
        yield [_csv_cell(value) for value in row]


def _csv_cell(value: Any) -> Any:
    value = to_json_value(value)
    if isinstance(value, list | dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    quote = "'" if value.lstrip(" ").startswith(_FORMULA_STARTS) else ""
    return quote + printable_lines(value)
