"""The building blocks of a page: its headline, cards, tiles and tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hoptrace_analysis.formatting.humanize import UNKNOWN, money, share
from hoptrace_dashboards.markup import Content, Node, css_percent, el

Row = Mapping[str, Any]


def headline(*sentence: Content, note: Content = None, beside: Content = None) -> Node:
    """The sentence at the top of a page, which answers the page's main question."""
    text = el("div", el("h1", sentence), el("p.note", note) if note else None)
    return el(".headline", text, el(".actions", beside) if beside else None)


def card(
    title: Content,
    *content: Content,
    note: Content = None,
    tools: Content = None,
    kind: str | None = None,
) -> Node:
    heading = el("div", el("h2", title), el("span.note", note) if note else None)
    header = el("header", heading, el(".actions", tools) if tools else None)
    return el("section.card", header, content, kind=kind)


def tile(label: str, value: Content, footer: Content = None, href: str | None = None) -> Node:
    parts = el(".label", label), el(".value", value), el(".foot", footer)
    return el("a.tile" if href else ".tile", parts, href=href)


def placeholder(*text: Content) -> Node:
    """Faint text that stands in for missing content."""
    return el("p.placeholder", text)


def share_bar(part: float | None, total: float | None, style: str | None = None) -> Node:
    """A share of a total, as a bar and a percentage."""
    width = css_percent(min((part or 0) / total, 1) if total else 0)
    bar = el("span.rail", el("span.fill", style=f"width:{width}"))
    return el(
        "span.meter",
        bar,
        el("span.figure", UNKNOWN if part is None else share(part, total)),
        style=style,
    )


class Column(NamedTuple):
    title: str
    cell: Callable[[Row], Content]
    # CSS classes: "n" for numbers, "name" and "prose" for text that wraps, and "optional" for a
    # column that is hidden in a narrow window.
    kind: str = "n"
    tip: str | None = None
    sort_url: str | None = None  # Set if a click on the title sorts by this column.
    sort_direction: str | None = None  # "ascending" or "descending", if the rows are sorted by it.


WASTED_COLUMN = Column(
    "Wasted",
    lambda row: money(row["wasted_usd"]) if row["wasted_usd"] else "",
    tip="The cost of the priced calls that it wasted, or spoiled by causing a failure. "
    "For a cache miss it is an estimate of the saving.",
)


def table(
    columns: Sequence[Column],
    rows: Iterable[Row],
    row_url: Callable[[Row], str] | None = None,
    total: Row | None = None,
    is_selected: Callable[[Row], bool] = lambda _: False,
) -> Node:
    """A table. With `row_url`, a row's first cell is a link, and a click on the row follows it."""

    def header_cell(column: Column) -> Node:
        title = el("a", column.title, href=column.sort_url) if column.sort_url else column.title
        return el(
            "th",
            title,
            kind=column.kind,
            tip=column.tip,
            scope="col",
            aria_sort=column.sort_direction,
        )

    def table_row(row: Row) -> Node:
        cells = [column.cell(row) for column in columns]
        if row_url and row is not total:
            cells[0] = el("a.row-link", cells[0], href=row_url(row))
        kinds = ["clickable"] * bool(row_url and row is not total) + ["selected"] * is_selected(row)
        elements = (el("td", cell, kind=c.kind) for cell, c in zip(cells, columns, strict=True))
        return el("tr", elements, kind=" ".join(kinds))

    parts = el("thead", el("tr", map(header_cell, columns))), el("tbody", map(table_row, rows))
    return el(".scroll-x", el("table", parts, el("tfoot", table_row(total)) if total else None))
