"""Sorting and pagination for tables whose rows are all in memory."""

from collections.abc import Mapping, Sequence

import polars as pl

from hoptrace_dashboards.components.controls import last_page, pager
from hoptrace_dashboards.components.layout import Column, Row
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.state.url import Address

_PAGE_SIZE = 50


def sortable(
    address: Address, columns: Sequence[Column], keys: Mapping[str, str], parameter: str = "sort"
) -> tuple[list[Column], str]:
    """Make columns' titles into sort links, and return the columns and the selected sort key.

    `keys` maps each value of the URL parameter to the title of its column.
    """
    selected = address.choice(parameter, keys)
    names = {title: name for name, title in keys.items()}
    linked = [
        column._replace(
            sort_url=address.link_with(**{parameter: name}, page=None),
            sort_direction="descending" if name == selected else None,
        )
        if (name := names.get(column.title))
        else column
        for column in columns
    ]
    return linked, selected


def paginate(address: Address, rows: pl.DataFrame) -> tuple[list[Row], Node | None]:
    """Return the rows of the requested page, and a pager if there are several pages."""
    page, footer = page_slice(address, rows.height)
    return list(rows[page].iter_rows(named=True)), footer


def page_slice(address: Address, total: int) -> tuple[slice, Node | None]:
    number = min(address.page_number, last_page(_PAGE_SIZE, total))
    footer = pager(address, number, _PAGE_SIZE, total) if total > _PAGE_SIZE else None
    return slice((number - 1) * _PAGE_SIZE, number * _PAGE_SIZE), footer


def sort_descending(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    return rows.sort(by, descending=True, nulls_last=True, maintain_order=True)
