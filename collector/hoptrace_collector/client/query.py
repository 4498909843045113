"""From what a user calls a store to a query function that gives Polars frames."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hoptrace._settings import store_path, store_url
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_collector.client.sessions import session
from hoptrace_collector.lake.address import address_of, is_lake


def locate(store: str | os.PathLike[str] | None) -> str | Path:
    """A URL as text, or a folder as a path."""
    given = os.fspath(store or os.environ.get("HOPTRACE_STORE", ""))
    if "://" in given and is_lake(given):
        address = address_of(given)
        return address if "://" in address else Path(address)
    return store_url(store) or store_path(store)


def caveats(target: str | Path) -> list[str]:
    """What a lake's figures leave out. A store's leave out nothing."""
    if not is_lake(target):
        return []
    from hoptrace_collector.lake.session import Standing
    from hoptrace_collector.lake.storage import Lake

    return Standing(Lake(target)).caveats()


@contextmanager
def open_query(target: str | Path) -> Iterator[Query]:
    with session(target) as store:
        store.catch_up()
        yield lambda sql, parameters: _frame(store.query(sql, parameters))


def _frame(table: pa.Table) -> pl.DataFrame:
    names: list[str] = []
    for name in table.column_names:
        while name in names:
            name += "_"
        names.append(name)
    try:
        return pl.DataFrame(pa.table([_plain(column) for column in table.columns], names))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise HoptraceError(
            f"a column has a type that Polars lacks ({cause}); cast it to text"
        ) from None


def _plain(column: pa.ChunkedArray) -> Any:
    """DuckDB's sums of integers come as decimals, and its intervals in a type that Polars lacks."""
    if pa.types.is_decimal(column.type):
        try:
            return column.cast(pa.float64() if column.type.scale else pa.int64())
        except pa.ArrowInvalid:
            return column
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        try:
            [bound.as_py() for bound in pc.min_max(column).values()]
        except (OverflowError, ValueError):
            raise HoptraceError("a time is beyond the years 1 to 9999; cast it to text") from None
    if pa.types.is_interval(column.type):
        day_ns = 86_400 * 10**9
        spans = column.to_pylist()
        lengths = [s and ((s.months * 30 + s.days) * day_ns + s.nanoseconds) // 1000 for s in spans]
        return pa.array(lengths, pa.duration("us"))
    return column
