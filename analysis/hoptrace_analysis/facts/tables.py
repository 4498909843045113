"""`@table` declares a table of facts: its columns, and the function that gives its rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from hoptrace_analysis.model import Run

TEXT, INT, USD, BOOL = pa.string(), pa.int64(), pa.float64(), pa.bool_()
Row = tuple[Any, ...]


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    rows: Callable[[Run], Iterable[Row]]
    # Whether it also has rows for traces that are not listed as runs.
    includes_unlisted: bool

    def to_arrow(self, runs: Mapping[Run, Row]) -> pa.Table:
        """`runs` has each run's id and start, with which its rows begin."""
        rows = [keys + row for run, keys in runs.items() for row in self.rows(run)]
        return pa.Table.from_struct_array(pa.array(rows, self._row_type)) if rows else self._empty

    @cached_property
    def _row_type(self) -> pa.DataType:
        return pa.struct(self.schema)

    @cached_property
    def _empty(self) -> pa.Table:
        return self.schema.empty_table()


TABLES: list[Table] = []


def table(
    name: str, includes_unlisted: bool = False, /, **columns: pa.DataType
) -> Callable[[Callable[[Run], Iterable[Row]]], None]:
    schema = pa.schema({"run_id": TEXT, "run_start_ns": INT} | columns)
    return lambda rows: TABLES.append(Table(name, schema, rows, includes_unlisted))
