"""Prints styled text and tables to the terminal.

No number or name is truncated to fit. A narrow terminal drops the less important columns instead.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from hoptrace_analysis.formatting.escape import printable

Row = dict[str, Any]
_GAP = "  "
_BAR_CELLS = 10
_EIGHTHS = " ▏▎▍▌▋▊▉"


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    cell: Callable[[Row], str]
    is_text: bool = False
    style: str | Callable[[Row], str] = ""
    # A narrow terminal drops columns starting with the highest number. 0 means never drop it.
    drop_order: int = 0


def _console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def width() -> int | None:
    """Return the terminal's width, or None if output is not going to a terminal."""
    console = _console()
    return console.width if console.is_terminal else None


def print_text(text: str, style: str = "") -> None:
    """Print text in a Rich style, with unprintable characters escaped."""
    lines = (printable(line) for line in text.split("\n"))
    _console().print(Text(_encodable("\n".join(lines)), style))


def heading(text: str) -> None:
    print_text(f"\n{printable(text)}", "bold")


def bar(part: float | None, total: float | None) -> str:
    """Draw `part` as a bar, on a scale where `total` is ten characters wide."""
    if not part or not total:
        return ""
    full, eighths = divmod(round(min(part / total, 1) * _BAR_CELLS * 8), 8)
    return ("█" * full + _EIGHTHS[eighths]).rstrip()


def marked(text: str, ranges: Iterable[tuple[int, int]], style: str = "") -> Text:
    """One line in a Rich style, in which the ranges stand out."""
    line, position = Text(), 0
    for start, end in (*ranges, (len(text), len(text))):
        line.append(_encodable(printable(text[position:start])), style)
        line.append(_encodable(printable(text[start:end])), "bold yellow")
        position = end
    return line


def table(
    columns: Sequence[Column],
    rows: Iterable[Row],
    total: Row | None = None,
    below: Callable[[Row], Iterable[Text]] = lambda _: (),
) -> None:
    """Print a table, with `total` as its last row. `below` gives the lines to print under a row.

    An empty column is left out, unless its `drop_order` is 0.
    """
    console = _console()
    body = [*rows, total] if total else list(rows)
    shown = [
        (column, [_encodable(printable(column.cell(row))) for row in body]) for column in columns
    ]
    shown = [(column, cells) for column, cells in shown if any(cells) or not column.drop_order]

    def column_width(column: Column, cells: list[str]) -> int:
        return max(map(cell_len, (printable(column.title), *cells)))

    while (
        console.is_terminal and sum(column_width(*entry) + 2 for entry in shown) - 2 > console.width
    ):
        least_important = max(shown, key=lambda entry: entry[0].drop_order)
        if not least_important[0].drop_order:
            break
        shown.remove(least_important)

    lines = [Text() for _ in range(len(body) + 1)]
    for column, cells in shown:
        cell_width = column_width(column, cells)
        styles = [column.style(row) if callable(column.style) else column.style for row in body]
        if total:
            styles[-1] = "bold"
        entries = zip(lines, (printable(column.title), *cells), ("dim", *styles), strict=True)
        for line, text, style in entries:
            padding = " " * (cell_width - cell_len(text))
            line.append(text + padding if column.is_text else padding + text, style).append(_GAP)
    for line in lines:
        line.rstrip()
    groups = ((line, *below(row)) for line, row in zip(lines[1:], body, strict=True))
    console.print(Text("\n").join([lines[0], *chain.from_iterable(groups)]))


_ASCII_FALLBACKS = str.maketrans(
    {"█": "#", "→": ">", "·": "-", "…": "~", "░": ".", "│": "|", "↳": ">"}
    | dict.fromkeys(_EIGHTHS[1:], "")
)


def _encodable(text: str) -> str:
    """Replace the drawing characters with ASCII if standard output is not Unicode."""
    return (
        text
        if (sys.stdout.encoding or "").lower().startswith("utf")
        else text.translate(_ASCII_FALLBACKS)
    )
