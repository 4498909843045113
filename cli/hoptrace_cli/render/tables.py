"""Lays tables out. No figure or name is cut to fit: a narrow terminal loses lesser columns."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from hoptrace_cli.render.text import printable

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
    # In a narrow terminal, columns go from the highest number down. Those of 0 stay.
    expendable: int = 0


def _console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def width() -> int | None:
    """The terminal's, if output goes to one."""
    console = _console()
    return console.width if console.is_terminal else None


def say(text: str, style: str = "") -> None:
    lines = (printable(line) for line in text.split("\n"))
    _console().print(Text(_encodable("\n".join(lines)), style))


def heading(text: str) -> None:
    say(f"\n{printable(text)}", "bold")


def bar(part: float | None, whole: float | None) -> str:
    if not part or not whole:
        return ""
    full, eighths = divmod(round(min(part / whole, 1) * _BAR_CELLS * 8), 8)
    return ("█" * full + _EIGHTHS[eighths]).rstrip()


def table(columns: Sequence[Column], rows: Iterable[Row], total: Row | None = None) -> None:
    console = _console()
    body = [*rows, total] if total else list(rows)
    shown = [(c, [_encodable(printable(c.cell(row))) for row in body]) for c in columns]
    shown = [(c, cells) for c, cells in shown if any(cells) or not c.expendable]

    def widest(column: Column, cells: list[str]) -> int:
        return max(map(cell_len, (printable(column.title), *cells)))

    while console.is_terminal and sum(widest(*each) + 2 for each in shown) - 2 > console.width:
        least = max(shown, key=lambda each: each[0].expendable)
        if not least[0].expendable:
            break
        shown.remove(least)

    lines = [Text() for _ in range(len(body) + 1)]
    for column, cells in shown:
        room = widest(column, cells)
        styles = [column.style(row) if callable(column.style) else column.style for row in body]
        if total:
            styles[-1] = "bold"
        entries = zip(lines, (printable(column.title), *cells), ("dim", *styles), strict=True)
        for line, text, style in entries:
            padding = " " * (room - cell_len(text))
            line.append(text + padding if column.is_text else padding + text, style).append(_GAP)
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines))


_ASCII = str.maketrans(
    {"█": "#", "→": ">", "·": "-", "…": "~", "░": ".", "│": "|", "↳": ">"}
    | dict.fromkeys(_EIGHTHS[1:], "")
)


def _encodable(text: str) -> str:
    return text if (sys.stdout.encoding or "").lower().startswith("utf") else text.translate(_ASCII)
