"""Sorting and pagination for tables whose rows are all in memory."""

from collections.abc import Mapping, Sequence

import polars as pl

from hoptrace_dashboards.components.controls import last_page, pager
from hoptrace_dashboards.components.layout import Column, Row
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.state.url import Address

_PAGE_SIZE = 50


def sortable(
    address: Address, columns: Sequence[Column], keys: Mapping[str, str]
) -> tuple[list[Column], str]:
    """Make columns' titles into sort links, and return the columns and the selected sort key.

    `keys` maps each value of the URL's `sort` to the title of its column. The caller sorts.
    """
    selected = address.choice("sort", keys)
    names = {title: name for name, title in keys.items()}
    linked = [
        column._replace(
            sort_url=address.link_with(sort=name, page=None),
            sort_direction="descending" if name == selected else None,
        )
        if (name := names.get(column.title))
        else column
        for column in columns
    ]
    return linked, selected


def sorted_table(
    address: Address,
    columns: Sequence[Column],
    keys: Mapping[str, str],
    rows: pl.DataFrame,
    default: str | None,
) -> tuple[list[Column], pl.DataFrame]:
    """Sort rows as the URL asks, and make the columns' titles into sort links.

    `keys` maps columns of `rows` to titles. Text starts in ascending order and figures in
    descending order, and a second click reverses that. Unknown figures always come last.
    """
    selected = address.get("sort") if address.get("sort") in keys else default
    is_reversed = address.get("reverse") == "1"
    names = {title: name for name, title in keys.items()}

    def is_descending(name: str) -> bool:
        return (rows.schema[name] == pl.String) == (is_reversed and name == selected)

    def linked(column: Column, name: str) -> Column:
        reverse = 1 if name == selected and not is_reversed else None
        direction = "descending" if is_descending(name) else "ascending"
        return column._replace(
            sort_url=address.link_with(sort=name, reverse=reverse, page=None),
            sort_direction=direction if name == selected else None,
        )

    if selected:
        key = pl.col(selected)
        rows = rows.sort(
            key.str.to_lowercase() if rows.schema[selected] == pl.String else key,
            descending=is_descending(selected),
            nulls_last=True,
            maintain_order=True,
        )
    return [linked(c, names[c.title]) if c.title in names else c for c in columns], rows


def paginate(address: Address, rows: pl.DataFrame) -> tuple[list[Row], Node | None]:
    """Return the rows of the requested page, and a pager if there are several pages."""
    page, footer = page_slice(address, rows.height)
    return list(rows[page].iter_rows(named=True)), footer


def page_slice(address: Address, total: int, row: int = 0) -> tuple[slice, Node | None]:
    """The page that the URL asks for, or else the one with this row."""
    wanted = address.page_number if address.get("page") else row // _PAGE_SIZE + 1
    number = min(wanted, last_page(_PAGE_SIZE, total))
    footer = pager(address, number, _PAGE_SIZE, total) if total > _PAGE_SIZE else None
    return slice((number - 1) * _PAGE_SIZE, number * _PAGE_SIZE), footer


def sort_descending(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    return rows.sort(by, descending=True, nulls_last=True, maintain_order=True)
