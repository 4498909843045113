"""Finds the JSON documents in a text, however they are laid out and whatever lies between them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from hoptrace_collector.importers import documents
from hoptrace_collector.importers.documents import OPENING
from hoptrace_collector.importers.formats import console
from hoptrace_collector.importers.json_pieces import DamageError, Pieces, whole
from hoptrace_collector.importers.parts import NOT_TRACES, REMEDY, Part, Problem
from hoptrace_collector.importers.window import Window

_MAX_HELD = 100
_GLANCE = 1000
# Not `[INFO]` or `{'a': 1}`: to fail on each line of a long log would be slow.
_LIKE_JSON = re.compile(r'\{\s*(?:["}]|\Z)|\[\s*(?:[{\[\]]|\Z)')
_NEXT_LINE = re.compile(rf"\n|{OPENING.pattern}")
_NEXT_DOCUMENT = re.compile(rf"(?<=\n)\{{|{OPENING.pattern}")
_BARE_OPENING = re.compile(r"[\[{ \t]+\n")


def read(file: IO[str]) -> Iterator[Part]:
    return _Reader(Window(file)).read()


class _Reader:
    def __init__(self, window: Window) -> None:
        self._window = window
        # By line. Foreign ones are apart, so that a chatty program cannot crowd out the others.
        self._damaged: dict[int, Problem] = {}
        self._foreign: dict[int, Problem] = {}
        self._has_spans = False
        self._is_console = False
        self._is_in_broken_array = False

    def read(self) -> Iterator[Part]:
        window = self._window
        if not window.peek():
            yield Problem(f"is empty; {REMEDY}", is_foreign=True)
            return
        start = window.offset
        opens_as_json = window.peek() in "{["
        while character := window.peek():
            is_first = window.offset == start
            if window.sees(_LIKE_JSON) or (is_first and opens_as_json):
                yield from self._document(is_first)
            elif self._is_in_broken_array and character in ",]":
                window.move(window.at + 1)
            else:
                self._hold(window.line, Problem("not valid JSON; remove it", is_foreign=True))
                self._skip(_NEXT_LINE)
        if not (self._has_spans or self._damaged or opens_as_json):
            yield NOT_TRACES
            return
        # The console exporter shares its stream with whatever else the program prints.
        problems = ({} if self._is_console else self._foreign) | self._damaged
        for line, problem in sorted(problems.items()):
            yield replace(problem, text=f"line {line}: {problem.text}")

    def _document(self, is_first: bool) -> Iterator[Part]:
        window = self._window
        line, glance = window.line, window.text[window.at : window.at + _GLANCE]
        try:
            document = whole(window)
        except DamageError as error:
            damage = error
        else:
            yield from self._route(document, line)
            return
        # A bad line among others may be two writers' lines mixed, so none of it is trusted.
        if self._is_bad_line(damage, is_first):
            self._report(damage, line, glance)
            self._skip(_NEXT_LINE)
            return
        start = window.offset
        try:
            for piece in Pieces(window):
                yield from self._route(piece, line)
        except DamageError as error:
            last_line = self._line_of(error)
            self._report(error, last_line, glance)
            self._is_in_broken_array |= glance.startswith("[")
            resumption = _NEXT_DOCUMENT if last_line > line else _NEXT_LINE
            if window.offset == start:
                self._skip(resumption)
            else:
                window.seek(resumption)

    def _route(self, document: Any, line: int) -> Iterator[Part]:
        self._is_console = self._is_console or console.is_in(document)
        for part in documents.read(document):
            if isinstance(part, Problem):
                self._hold(line, part)
            elif part:
                self._has_spans = True
                yield part

    def _is_bad_line(self, damage: DamageError, is_first: bool) -> bool:
        window = self._window
        if window.sees(_BARE_OPENING):
            return False
        end = window.text.find("\n", window.at)
        following = len(window.text) if end < 0 else window.after_space(end)
        if following == len(window.text):
            return window.is_last and not is_first
        is_object = window.text[window.at] == "{"
        return damage.position <= following or (
            is_object and OPENING.match(window.text, following) is not None
        )

    def _line_of(self, damage: DamageError) -> int:
        window = self._window
        # The parser may have run on into the next document before it noticed.
        following = _NEXT_DOCUMENT.search(window.text, window.at, damage.position + _GLANCE)
        end = min(damage.position + 1, following.start() if following else len(window.text))
        return window.line_of(window.at + len(window.text[window.at : end].rstrip()))

    def _report(self, damage: DamageError, line: int, glance: str) -> None:
        is_foreign = not documents.may_open(glance.lstrip("[ \t\n"))
        self._hold(line, Problem(f"not valid JSON ({damage}); it may be cut off", is_foreign))

    def _skip(self, pattern: re.Pattern[str]) -> None:
        self._window.move(self._window.at + 1)
        self._window.seek(pattern)

    def _hold(self, line: int, problem: Problem) -> None:
        held = self._foreign if problem.is_foreign else self._damaged
        if len(held) < _MAX_HELD:
            held.setdefault(line, problem)
