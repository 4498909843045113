"""Builds a report's frame from rows of Python values."""

from typing import Any

import polars as pl
import pyarrow as pa


def build_frame(rows: list[dict[str, Any]], schema: dict[str, Any]) -> pl.DataFrame:
    """Build a frame with the given Polars schema. A key that is missing from a row becomes null."""
    # Go through Arrow, because Polars is ten times slower at building nested columns from Python.
    empty_table = pl.DataFrame(schema=schema).to_arrow(compat_level=pl.CompatLevel.oldest())
    return pl.DataFrame(pa.Table.from_pylist(rows, empty_table.schema))
