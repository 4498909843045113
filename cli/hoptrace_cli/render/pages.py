"""The same report, for a terminal or as Markdown. In both, what users wrote stays plain text."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Protocol

from hoptrace_cli.render import tables
from hoptrace_cli.render.tables import Column, Row
from hoptrace_cli.render.text import printable

_MARKUP = re.compile(
    r"([\\`*<>|~&#@]|\](?=[(\[:])|\$(?!\d)|(?<!\w)_|_(?!\w)|(?<=\w):(?=//)|(?<=www)\.)"
)


class Page(Protocol):
    # How much of a line a payload may take.
    room: int

    def heading(self, text: str) -> None: ...
    def line(self, text: str, style: str = "", indent: int = 0) -> None: ...
    def quote(self, text: str, max_lines: int | None = None) -> None: ...
    def table(
        self, columns: Sequence[Column], rows: Iterable[Row], total: Row | None = None
    ) -> None: ...


class Terminal:
    def __init__(self) -> None:
        self._width = tables.width()
        self.room = self._width or 160

    def heading(self, text: str) -> None:
        tables.heading(text)

    def line(self, text: str, style: str = "", indent: int = 0) -> None:
        margin = "  " * indent
        lines = [margin + printable(text)]
        if self._width and len(lines[0]) > self._width:
            lines = textwrap.wrap(
                lines[0], self._width, subsequent_indent=margin + "  " * bool(indent)
            )
        tables.say("\n".join(lines), style)

    def quote(self, text: str, max_lines: int | None = None) -> None:
        lines = [
            part
            for line in (text or "(empty)").splitlines()
            for part in textwrap.wrap(printable(line), self._width - 4 if self._width else 10**6)
            or [""]
        ]
        shown = lines[:max_lines] + (["…"] if len(lines) > (max_lines or len(lines)) else [])
        tables.say("\n".join(f"  │ {line}" for line in shown), "yellow")

    def table(
        self, columns: Sequence[Column], rows: Iterable[Row], total: Row | None = None
    ) -> None:
        tables.table(columns, rows, total)


class Markdown:
    room = 260

    def __init__(self) -> None:
        self._in_list = False

    def _block(self, text: str) -> None:
        print(f"\n{text}\n" if self._in_list else f"{text}\n")
        self._in_list = False

    def heading(self, text: str) -> None:
        self._block(f"## {_escaped(text)}")

    def line(self, text: str, style: str = "", indent: int = 0) -> None:
        text = re.sub(r"^(\d*)([-+=.)])(?=\s|$)", r"\1\\\2", _escaped(text.strip()))
        if indent:
            print(f"{'  ' * (indent - 1)}- {text}")
            self._in_list = True
        else:
            self._block(f"**{text}**" if "bold" in style else text)

    def quote(self, text: str, max_lines: int | None = None) -> None:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        self._block("\n".join([f"{fence}text", *map(printable, text.splitlines()), fence]))

    def table(
        self, columns: Sequence[Column], rows: Iterable[Row], total: Row | None = None
    ) -> None:
        body = [*rows, total] if total else list(rows)
        columns = [c for c in columns if c.title and any(c.cell(row) for row in body)]
        lines = [
            [column.title for column in columns],
            [":--" if column.is_text else "--:" for column in columns],
            *([_escaped(column.cell(row)) for column in columns] for row in body),
        ]
        self._block("\n".join(f"| {' | '.join(cells)} |" for cells in lines))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\1", printable(text))
