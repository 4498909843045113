"""Finds the JSON documents in a text file, and passes each one to `routing`.

The documents may be JSON lines, pretty-printed or in an array, with a program's other output
between them. After damage, reading resumes at the next line or the next document.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from hoptrace_collector.importers import routing
from hoptrace_collector.importers.formats import console
from hoptrace_collector.importers.json_splitter import (
    InvalidJsonError,
    parse_buffered_value,
    split_document,
)
from hoptrace_collector.importers.results import FORMAT_HINT, UNKNOWN_FORMAT, Problem, ReadResult
from hoptrace_collector.importers.routing import DOCUMENT_START
from hoptrace_collector.importers.text_window import TextWindow

_MAX_PROBLEMS_PER_KIND = 100
# This many characters are enough to recognise the start of a document.
_PREFIX_LENGTH = 1000
# This excludes `[INFO]` and `{'a': 1}`, because a failed parse of each line of a long log is slow.
_LOOKS_LIKE_JSON = re.compile(r'\{\s*(?:["}]|\Z)|\[\s*(?:[{\[\]]|\Z)')
_NEXT_LINE = re.compile(rf"\n|{DOCUMENT_START.pattern}")
_NEXT_DOCUMENT = re.compile(rf"(?<=\n)\{{|{DOCUMENT_START.pattern}")
# A line of nothing but opening brackets starts a pretty-printed document.
_PRETTY_PRINTED_START = re.compile(r"[\[{ \t]+\n")


def read(file: IO[str]) -> Iterator[ReadResult]:
    """Yield the file's spans, and then its problems in the order of their lines."""
    return _Scanner(TextWindow(file)).read()


class _Scanner:
    def __init__(self, window: TextWindow) -> None:
        self._window = window
        # Problems by line. The two kinds have separate limits, so that a program's many log lines
        # cannot crowd out the reports of damaged traces.
        self._damage_problems: dict[int, Problem] = {}
        self._foreign_problems: dict[int, Problem] = {}
        self._has_spans = False
        self._is_console_output = False
        self._is_in_damaged_array = False

    def read(self) -> Iterator[ReadResult]:
        window = self._window
        if not window.peek():
            yield Problem(f"is empty; {FORMAT_HINT}", is_foreign=True)
            return
        start = window.file_offset
        starts_as_json = window.peek() in "{["
        while character := window.peek():
            is_first = window.file_offset == start
            if window.matches(_LOOKS_LIKE_JSON) or (is_first and starts_as_json):
                yield from self._read_document(is_first)
            elif self._is_in_damaged_array and character in ",]":
                window.move_to(window.cursor + 1)
            else:
                problem = Problem("not valid JSON; remove it", is_foreign=True)
                self._record_problem(window.line, problem)
                self._skip_ahead_to(_NEXT_LINE)
        if not (self._has_spans or self._damage_problems or starts_as_json):
            yield UNKNOWN_FORMAT
            return
        # The console exporter shares its stream with whatever else the program prints.
        foreign_problems = {} if self._is_console_output else self._foreign_problems
        for line, problem in sorted((foreign_problems | self._damage_problems).items()):
            yield replace(problem, text=f"line {line}: {problem.text}")

    def _read_document(self, is_first: bool) -> Iterator[ReadResult]:
        window = self._window
        first_line = window.line
        prefix = window.text[window.cursor : window.cursor + _PREFIX_LENGTH]
        try:
            document = parse_buffered_value(window)
        except InvalidJsonError as error:
            parse_error = error
        else:
            yield from self._decode(document, first_line)
            return
        if self._is_damaged_json_line(parse_error, is_first):
            # It may be a mix of two writers' lines, so none of it can be trusted.
            self._record_damage(parse_error, first_line, prefix)
            self._skip_ahead_to(_NEXT_LINE)
        else:
            yield from self._read_in_chunks(first_line, prefix)

    def _read_in_chunks(self, first_line: int, prefix: str) -> Iterator[ReadResult]:
        """Read a document that is larger than the window, or damaged."""
        window = self._window
        start = window.file_offset
        try:
            for chunk in split_document(window):
                yield from self._decode(chunk, first_line)
        except InvalidJsonError as error:
            damaged_line = self._find_damaged_line(error)
            self._record_damage(error, damaged_line, prefix)
            self._is_in_damaged_array |= prefix.startswith("[")
            resume_at = _NEXT_DOCUMENT if damaged_line > first_line else _NEXT_LINE
            if window.file_offset == start:
                self._skip_ahead_to(resume_at)
            else:
                window.skip_to(resume_at)

    def _decode(self, document: Any, line: int) -> Iterator[ReadResult]:
        self._is_console_output = self._is_console_output or console.contains_span(document)
        for result in routing.read_document(document):
            if isinstance(result, Problem):
                self._record_problem(line, result)
            elif result:
                self._has_spans = True
                yield result

    def _is_damaged_json_line(self, error: InvalidJsonError, is_first: bool) -> bool:
        """Whether the value that failed to parse is one bad line in a file of JSON lines.

        Otherwise it is a document that is worth reading in chunks: one that has several lines,
        is the file's only line, or continues beyond the window.
        """
        window = self._window
        if window.matches(_PRETTY_PRINTED_START):
            return False
        line_end = window.text.find("\n", window.cursor)
        next_line_start = len(window.text) if line_end < 0 else window.end_of_whitespace(line_end)
        if next_line_start == len(window.text):
            return window.reaches_eof and not is_first
        is_object = window.text[window.cursor] == "{"
        return error.position <= next_line_start or (
            is_object and DOCUMENT_START.match(window.text, next_line_start) is not None
        )

    def _find_damaged_line(self, error: InvalidJsonError) -> int:
        window = self._window
        # The parser may have run on into the next document before it noticed the damage.
        search_end = error.position + _PREFIX_LENGTH
        next_document = _NEXT_DOCUMENT.search(window.text, window.cursor, search_end)
        end = min(error.position + 1, next_document.start() if next_document else len(window.text))
        return window.line_at(window.cursor + len(window.text[window.cursor : end].rstrip()))

    def _record_damage(self, error: InvalidJsonError, line: int, prefix: str) -> None:
        is_foreign = not routing.looks_like_traces(prefix.lstrip("[ \t\n"))
        problem = Problem(f"not valid JSON ({error}); it may be cut off", is_foreign)
        self._record_problem(line, problem)

    def _skip_ahead_to(self, pattern: re.Pattern[str]) -> None:
        """Move to the next match, ignoring one at the cursor, so that reading always advances."""
        self._window.move_to(self._window.cursor + 1)
        self._window.skip_to(pattern)

    def _record_problem(self, line: int, problem: Problem) -> None:
        problems = self._foreign_problems if problem.is_foreign else self._damage_problems
        if len(problems) < _MAX_PROBLEMS_PER_KIND:
            problems.setdefault(line, problem)
