"""JSON and CSV on standard output."""

import csv
import json
import math
import re
import sys
from datetime import date, time, timedelta
from typing import Any

import orjson
import polars as pl

from hoptrace_cli.commands.options import Format
from hoptrace_cli.show.text import printable

# A spreadsheet runs a cell that begins with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NOT_ASCII = re.compile("[^\x00-\x7f]+")


def write_rows(frame: pl.DataFrame, output: Format) -> None:
    if output is Format.JSON:
        write_json(frame.to_dicts())
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_cell, frame.columns))
    writer.writerows(map(_csv_cell, row) for row in frame.iter_rows())


def write_json(value: Any) -> None:
    text = orjson.dumps(value, plain, orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS).decode()
    # ASCII only, so that no encoding can spoil it and no terminal can act on it.
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text)
    print(text.replace("\x7f", r"\u007f"))


def plain(value: Any) -> Any:
    """The same, in JSON's types. It has none for NaN or infinity, which become null."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
        case list():
            return [plain(item) for item in value]
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return value.hex()
    return str(value)


def _csv_cell(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, list | dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    quote = "'" if value.lstrip(" ").startswith(_FORMULA_STARTS) else ""
    return quote + "\n".join(printable(line) for line in value.split("\n"))
