"""Resolves the store that a user names, and opens a query function that returns Polars frames."""

import functools
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hoptrace._settings import store_path, store_url
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports import Query
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.lake.address import canonical_address, is_lake

_CAVEATS = """
select 'invalid prices' as cause, message, 0 as runs from internal.prices_error
union all
select 'invalid findings', message, 0 from internal.findings_error
union all
select cause, null, count(*) from internal.outdated semi join internal.runs using (run_id)
where cause <> 'settings' group by cause order by cause
"""
_CAVEAT_TEXTS = {
    "invalid prices": "{error}. Until that is fixed, costs are at the last valid prices",
    "invalid findings": "{error}. Until that is fixed, the last valid file applies",
    "upgrade": "the figures of {runs} are from before the upgrade, and are being rebuilt. "
    "Each command does a part, and `hoptrace serve` does it all in the background",
    "growth": "for {runs} still growing, calls, tokens and costs are current, but status, "
    "findings, the critical path and the split among handoffs may lag",
}


def resolve_target(store: str | os.PathLike[str] | None) -> str | Path:
    """Resolve a `--store` value or its default: a URL as a `str`, or a folder as a `Path`."""
    name = os.fspath(store or os.environ.get("HOPTRACE_STORE", ""))
    if "://" in name and is_lake(name):
        address = canonical_address(name)
        return address if "://" in address else Path(address)
    return store_url(store) or store_path(store)


def lake_caveats(target: str | Path) -> list[str]:
    """Return a warning for each way in which a lake's facts are out of date. A store has none."""
    if not is_lake(target):
        return []
    from hoptrace_collector.lake.session import LakeStatus
    from hoptrace_collector.lake.storage import Lake

    return LakeStatus(Lake(target)).caveats()


@contextmanager
def open_query(target: str | Path) -> Iterator[Query]:
    """Yield a query function for the target, after its facts have caught up with its spans."""
    with open_session(target) as store:
        store.catch_up()

        def query(sql: str, parameters: Mapping[str, Any]) -> pl.DataFrame:
            return to_frame(store.query(sql, parameters))

        for caveat in store_caveats(store.query):
            _warn_once(caveat)
        yield query


def store_caveats(query: Callable[[str, Mapping[str, Any]], Any]) -> list[str]:
    """Return a warning for each invalid file of settings, and each cause of outdated facts."""
    rows = pl.DataFrame(query(_CAVEATS, {})).iter_rows()
    return [
        _CAVEAT_TEXTS[cause].format(error=error, runs=plural(runs, "run"))
        for cause, error, runs in rows
    ]


@functools.lru_cache(maxsize=len(_CAVEAT_TEXTS))
def _warn_once(caveat: str) -> None:
    logging.getLogger("hoptrace").warning("%s", caveat)


def to_frame(table: pa.Table) -> pl.DataFrame:
    """Convert a query's result, appending `_` to repeated column names to make them unique."""
    names: list[str] = []
    for name in table.column_names:
        while name in names:
            name += "_"
        names.append(name)
    try:
        return pl.DataFrame(pa.table([_convert_column(column) for column in table.columns], names))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise HoptraceError(
            f"Polars does not support a column's type ({cause}); cast it to text"
        ) from None


def _convert_column(column: pa.ChunkedArray) -> Any:
    """Convert a column to a type that suits Polars.

    DuckDB returns sums of integers as decimals, and intervals in a type that Polars does not have.
    """
    if pa.types.is_decimal(column.type):
        try:
            return column.cast(pa.float64() if column.type.scale else pa.int64())
        except pa.ArrowInvalid:
            return column
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        try:
            [bound.as_py() for bound in pc.min_max(column).values()]
        except (OverflowError, ValueError):
            raise HoptraceError("a time is outside the years 1 to 9999; cast it to text") from None
    if pa.types.is_interval(column.type):
        day_ns = 86_400 * 10**9
        intervals = column.to_pylist()
        micros = [
            i and ((i.months * 30 + i.days) * day_ns + i.nanoseconds) // 1000 for i in intervals
        ]
        return pa.array(micros, pa.duration("us"))
    return column
