"""Prints a report for the terminal or as Markdown. Both escape traced text."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Protocol

from hoptrace_analysis.formatting.escape import printable
from hoptrace_cli.render.output import terminal
from hoptrace_cli.render.output.terminal import Column, Row

_MARKUP = re.compile(
    r"([\\`*<>|~&#@]|\](?=[(\[:])|\$(?!\d)|(?<!\w)_|_(?!\w)|(?<=\w):(?=//)|(?<=www)\.)"
)


class Document(Protocol):
    """The interface that a report prints to, in either format."""

    # The number of characters to which a line with a payload is truncated.
    line_width: int

    def heading(self, text: str) -> None: ...
    def line(self, text: str, style: str = "", indent: int = 0) -> None: ...
    def quote(self, text: str, max_lines: int | None = None) -> None: ...
    def table(
        self, columns: Sequence[Column], rows: Iterable[Row], total: Row | None = None
    ) -> None: ...


class TerminalDocument:
    def __init__(self) -> None:
        self._width = terminal.width()
        self.line_width = self._width or 160

    def heading(self, text: str) -> None:
        terminal.heading(text)

    def line(self, text: str, style: str = "", indent: int = 0) -> None:
        margin = "  " * indent
        lines = [margin + printable(text)]
        if self._width and len(lines[0]) > self._width:
            lines = textwrap.wrap(
                lines[0], self._width, subsequent_indent=margin + "  " * bool(indent)
            )
        terminal.print_text("\n".join(lines), style)

    def quote(self, text: str, max_lines: int | None = None) -> None:
        width = self._width - 4 if self._width else 10**6
        # Wrapping is slow, and a prompt may be megabytes long.
        start = text[: 2 * self.line_width * max_lines] if max_lines else text
        lines = [
            part
            for line in (start or "(empty)").splitlines()
            for part in textwrap.wrap(printable(line), width) or [""]
        ]
        is_cut = len(start) < len(text) or len(lines) > (max_lines or len(lines))
        shown = lines[:max_lines] + (["…"] if is_cut else [])
        terminal.print_text("\n".join(f"  │ {line}" for line in shown), "yellow")

    def table(
        self, columns: Sequence[Column], rows: Iterable[Row], total: Row | None = None
    ) -> None:
        terminal.table(columns, rows, total)


class MarkdownDocument:
    line_width = 260

    def __init__(self) -> None:
        self._in_list = False

    def _block(self, text: str) -> None:
        print(f"\n{text}\n" if self._in_list else f"{text}\n")
        self._in_list = False

    def heading(self, text: str) -> None:
        self._block(f"## {_escape_markdown(text)}")

    def line(self, text: str, style: str = "", indent: int = 0) -> None:
        text = re.sub(r"^(\d*)([-+=.)])(?=\s|$)", r"\1\\\2", _escape_markdown(text.strip()))
        if indent:
            print(f"{'  ' * (indent - 1)}- {text}")
            self._in_list = True
        else:
            self._block(f"**{text}**" if "bold" in style else text)

    def quote(self, text: str, max_lines: int | None = None) -> None:
        fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
        self._block("\n".join([f"{fence}text", *map(printable, text.splitlines()), fence]))

    def table(
        self, columns: Sequence[Column], rows: Iterable[Row], total: Row | None = None
    ) -> None:
        body = [*rows, total] if total else list(rows)
        columns = [c for c in columns if c.title and any(c.cell(row) for row in body)]
        lines = [
            [column.title for column in columns],
            [":--" if column.is_text else "--:" for column in columns],
            *([_escape_markdown(column.cell(row)) for column in columns] for row in body),
        ]
        self._block("\n".join(f"| {' | '.join(cells)} |" for cells in lines))


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\1", printable(text))
