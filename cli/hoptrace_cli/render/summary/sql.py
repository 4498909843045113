"""Prints the result of any SQL query as a table."""

from typing import Any

import orjson
import polars as pl

from hoptrace_analysis.formatting.escape import to_json_value
from hoptrace_analysis.formatting.humanize import (
    truncate,
)
from hoptrace_cli.render.output.terminal import Column, table

_MAX_CELL = 120


def print_query_result(frame: pl.DataFrame) -> None:

    def column(series: pl.Series) -> Column:
        return Column(series.name, lambda r: _cell(r[series.name]), not series.dtype.is_numeric())

    if frame.height:
        table([column(series) for series in frame], frame.iter_rows(named=True))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, list | dict):
        value = orjson.dumps(value, to_json_value, orjson.OPT_NON_STR_KEYS).decode()
    return "NULL" if value is None else truncate(str(value), _MAX_CELL)
