"""The boxes of a page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hoptrace_analysis.formatting.humanize import UNKNOWN, money, share
from hoptrace_dashboards.markup import Content, Node, el, percent

Row = Mapping[str, Any]


def answer(*sentence: Content, note: Content = None, beside: Content = None) -> Node:
    """What a page opens on."""
    words = el("div", el("h1", sentence), el("p.note", note) if note else None)
    return el(".answer", words, el(".actions", beside) if beside else None)


def card(
    title: Content,
    *content: Content,
    note: Content = None,
    tools: Content = None,
    kind: str | None = None,
) -> Node:
    heading = el("div", el("h2", title), el("span.note", note) if note else None)
    top = el("header", heading, el(".actions", tools) if tools else None)
    return el("section.card", top, content, kind=kind)


def tile(label: str, value: Content, foot: Content = None, href: str | None = None) -> Node:
    parts = el(".label", label), el(".value", value), el(".foot", foot)
    return el("a.tile" if href else ".tile", parts, href=href)


def nothing(*text: Content) -> Node:
    return el("p.nothing", text)


def meter(part: float | None, whole: float | None, style: str | None = None) -> Node:
    """A share, as a bar and a figure."""
    width = percent(min((part or 0) / whole, 1) if whole else 0)
    bar = el("span.rail", el("span.fill", style=f"width:{width}"))
    return el(
        "span.meter",
        bar,
        el("span.figure", UNKNOWN if part is None else share(part, whole)),
        style=style,
    )


class Column(NamedTuple):
    title: str
    cell: Callable[[Row], Content]
    # "n" for figures, "name" and "prose" for text that wraps; "spare" is hidden in a narrow window.
    kind: str = "n"
    tip: str | None = None
    sorts: str | None = None  # The URL that sorts by it.
    order: str | None = None  # "ascending" or "descending", if the rows are sorted by it.


WASTED = Column(
    "Wasted",
    lambda row: money(row["wasted_usd"]) if row["wasted_usd"] else "",
    tip="The priced calls that it wasted or, as a failure's cause, spoiled.",
)


def table(
    columns: Sequence[Column],
    rows: Iterable[Row],
    opens: Callable[[Row], str] | None = None,
    total: Row | None = None,
    is_chosen: Callable[[Row], bool] = lambda _: False,
) -> Node:
    """With `opens`, the first cell is a link, and a click anywhere in the row follows it."""

    def head(column: Column) -> Node:
        title = el("a", column.title, href=column.sorts) if column.sorts else column.title
        return el(
            "th", title, kind=column.kind, tip=column.tip, scope="col", aria_sort=column.order
        )

    def line(row: Row) -> Node:
        cells = [column.cell(row) for column in columns]
        if opens and row is not total:
            cells[0] = el("a.opener", cells[0], href=opens(row))
        kinds = ["opens"] * bool(opens and row is not total) + ["chosen"] * is_chosen(row)
        each = (el("td", cell, kind=c.kind) for cell, c in zip(cells, columns, strict=True))
        return el("tr", each, kind=" ".join(kinds))

    parts = el("thead", el("tr", map(head, columns))), el("tbody", map(line, rows))
    return el(".scrolls", el("table", parts, el("tfoot", line(total)) if total else None))
