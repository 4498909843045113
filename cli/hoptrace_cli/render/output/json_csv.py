"""Writes JSON and CSV to standard output."""

import csv
import json
import re
import sys
from typing import Any

import orjson
import polars as pl

from hoptrace_analysis.formatting.escape import csv_rows, to_json_value
from hoptrace_cli.render.output.formats import Format

_NOT_ASCII = re.compile("[^\x00-\x7f]+")


def write_rows(frame: pl.DataFrame, output: Format) -> None:
    if output is Format.JSON:
        write_json(frame.to_dicts())
        return
    csv.writer(sys.stdout, lineterminator="\n").writerows(csv_rows(frame))


def write_json(value: Any) -> None:
    text = orjson.dumps(
        value, to_json_value, orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS
    ).decode()
    # Print only ASCII, which survives any encoding and contains no terminal control codes.
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text)
    print(text.replace("\x7f", r"\u007f"))
