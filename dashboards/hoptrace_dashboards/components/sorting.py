"""Tables that are sorted by a click on a column, and paged, in memory."""

from collections.abc import Mapping, Sequence

import polars as pl

from hoptrace_dashboards.components.controls import last_page, pager
from hoptrace_dashboards.components.layout import Column, Row
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.state.url import Address

_ROWS = 50


def sortable(
    address: Address, columns: Sequence[Column], keys: Mapping[str, str], parameter: str = "sort"
) -> tuple[list[Column], str]:
    """`keys` gives the titles of the columns that sort, by their names in the URL."""
    chosen = address.choice(parameter, keys)
    names = {title: name for name, title in keys.items()}
    linked = [
        column._replace(
            sorts=address.but(**{parameter: name}, page=None),
            order="descending" if name == chosen else None,
        )
        if (name := names.get(column.title))
        else column
        for column in columns
    ]
    return linked, chosen


def paged(address: Address, rows: pl.DataFrame) -> tuple[list[Row], Node | None]:
    page, footer = page_of(address, rows.height)
    return list(rows[page].iter_rows(named=True)), footer


def page_of(address: Address, total: int) -> tuple[slice, Node | None]:
    number = min(address.page_number, last_page(_ROWS, total))
    footer = pager(address, number, _ROWS, total) if total > _ROWS else None
    return slice((number - 1) * _ROWS, number * _ROWS), footer


def largest_first(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    return rows.sort(by, descending=True, nulls_last=True, maintain_order=True)
