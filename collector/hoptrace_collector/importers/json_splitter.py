"""Splits a large or damaged JSON document into small, complete documents, called chunks.

Each chunk has the shape of the original and some of its spans, so the format modules need not
know about streaming. For example, `{"resource": R, "scopeSpans": [A, B]}` may become
`{"resource": R, "scopeSpans": [A]}` and `{"resource": R, "scopeSpans": [B]}`.

The standard library parses every value, and this module only walks the containers around the
spans. No streaming or partial parser reads all that real files contain: ijson rejects the NaN that
Python writes and reports no line numbers, while jiter, json-stream and RapidJSON reject a string
that ends in half of a surrogate pair.
"""

import json
import marshal
import re
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Any

from hoptrace_collector.importers import text_window
from hoptrace_collector.importers.routing import DOCUMENT_START, SPLIT_KEYS, UNSPLIT_OBJECT
from hoptrace_collector.importers.text_window import TextWindow
from hoptrace_collector.otlp.json import replace_lone_surrogates

_MAX_VALUE_SIZE = 64 * 2**20
_MAX_SPLIT_DEPTH = 12  # No format nests its spans deeper than this.
# An error this close to the window's end may only mean that a token continues beyond it.
_MAX_TOKEN_LENGTH = 16
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder()


class InvalidJsonError(Exception):
    """The text cannot be parsed at `position`, which is at or after the window's cursor."""

    def __init__(self, cause: str, position: int) -> None:
        super().__init__(cause)
        self.position = position


def parse_buffered_value(window: TextWindow) -> Any:
    """Parse the value at the cursor, and move past it.

    If the value is invalid or ends beyond the window, this raises and the cursor does not move.
    """
    try:
        value, end = _DECODER.raw_decode(window.text, window.cursor)
        if _SURROGATE_ESCAPE.search(window.text, window.cursor, end):
            value = replace_lone_surrogates(value)
    except RecursionError:
        raise InvalidJsonError("it is nested too deeply", window.cursor) from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InvalidJsonError(cause, error.pos) from None
    except ValueError:
        raise InvalidJsonError("a number is too long", window.cursor) from None
    window.move_to(end)
    return value


def split_document(window: TextWindow) -> Iterator[Any]:
    """Yield the document at the cursor in chunks.

    If it is damaged, this yields all that is complete before the damage, and then raises
    `InvalidJsonError`.
    """
    return _Splitter(window).split_value(depth=0)


class _Splitter:
    def __init__(self, window: TextWindow) -> None:
        self._window = window
        self._is_top_level_array = window.peek() == "["

    def split_value(self, depth: int) -> Iterator[Any]:
        first_character = self._window.peek()
        if first_character == "[" and depth < _MAX_SPLIT_DEPTH:
            yield from self._split_array(depth + 1)
        elif first_character == "{" and depth < _MAX_SPLIT_DEPTH:
            yield from self._split_object(depth + 1)
        else:
            yield self._parse_unsplit_value()

    def _split_array(self, depth: int) -> Iterator[list[Any]]:
        """Yield the items in batches. An item that is too large, or damaged, is split in turn."""
        window = self._window
        batch: list[Any] = []
        batch_start = window.file_offset
        try:
            for _ in self._visit_members("]"):
                try:
                    batch.append(parse_buffered_value(window))
                except InvalidJsonError:
                    if batch:
                        yield batch
                        batch = []
                    yield from ([chunk] for chunk in self.split_value(depth))
                if batch and window.file_offset - batch_start > text_window.WINDOW_SIZE // 4:
                    yield batch
                    batch, batch_start = [], window.file_offset
        except InvalidJsonError:
            if batch:
                yield batch
            raise
        if batch:
            yield batch

    def _split_object(self, depth: int) -> Iterator[dict[str, Any]]:
        """Split the values of `SPLIT_KEYS`, and repeat the other members in each chunk."""
        context: dict[str, Any] = {}
        was_split = False
        damage = None
        with ExitStack() as stack:
            # Spans that come before their context, as Jaeger's do, wait for it on disk.
            spill_file: IO[bytes] | None = None
            try:
                for _ in self._visit_members("}"):
                    key = self._parse_key()
                    if key not in SPLIT_KEYS or self._window.matches(UNSPLIT_OBJECT):
                        context[key] = self._parse_unsplit_value()
                        continue
                    was_split = True
                    has_context = not SPLIT_KEYS[key] or context.keys() & SPLIT_KEYS[key]
                    for chunk in self.split_value(depth):
                        if has_context:
                            yield context | {key: chunk}
                        else:
                            spill_file = spill_file or stack.enter_context(TemporaryFile())
                            _spill({key: chunk}, spill_file)
            except InvalidJsonError as error:
                damage = error
            if spill_file:
                yield from (context | chunk for chunk in _read_spilled(spill_file))
        if damage:
            raise damage
        if not was_split:
            yield context

    def _visit_members(self, closing_bracket: str) -> Iterator[None]:
        """Yield with the cursor at each member of an array or object. The caller consumes it."""
        window = self._window
        window.move_to(window.cursor + 1)
        is_first = True
        while self._peek() != closing_bracket:
            if not is_first:
                self._expect(",")
            is_first = False
            yield
        window.move_to(window.cursor + 1)

    def _parse_key(self) -> str:
        if self._peek() != '"':
            raise InvalidJsonError("Expecting property name", self._window.cursor)
        key: str = self._parse_unsplit_value()
        self._expect(":")
        return key

    def _expect(self, delimiter: str) -> None:
        if self._peek() != delimiter:
            raise InvalidJsonError(f"Expecting {delimiter!r} delimiter", self._window.cursor)
        self._window.move_to(self._window.cursor + 1)
        self._peek()

    def _peek(self) -> str:
        """Return the next character. Raise if the file ends, or another document starts, there."""
        window = self._window
        position = window.end_of_whitespace(window.cursor)
        starts_line = position > window.cursor and window.text[position - 1] == "\n"
        starts_next_document = (
            starts_line
            and not self._is_top_level_array  # Its own items may be documents, one to a line.
            and DOCUMENT_START.match(window.text, position)
        )
        if starts_next_document or (position == len(window.text) and window.reaches_eof):
            raise InvalidJsonError("it ends early", window.cursor)
        return window.peek()

    def _parse_unsplit_value(self) -> Any:
        """Parse the value at the cursor, doubling the window until the value fits in it."""
        window = self._window
        while True:
            try:
                return parse_buffered_value(window)
            except InvalidJsonError as error:
                buffered = len(window.text) - window.cursor
                may_continue = (
                    len(window.text) - error.position < _MAX_TOKEN_LENGTH
                    or str(error) == "Unterminated string"
                )
                if window.reaches_eof or not may_continue:
                    raise
                if buffered >= _MAX_VALUE_SIZE:
                    raise InvalidJsonError("one value is over 64 MiB", window.cursor) from None
            window.fill(buffered + 1)


def _spill(chunk: dict[str, Any], file: IO[bytes]) -> None:
    # The chunk is wrapped as bytes, because `marshal.load` makes a separate read for each item.
    marshal.dump(marshal.dumps(chunk), file)


def _read_spilled(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield marshal.loads(marshal.load(file))
