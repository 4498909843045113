"""Parses a JSON document of any size, or what is whole of a damaged one.

The result is a series of small documents of the same shape, each with some of the spans, so no
format's reader knows of streaming. An event parser such as ijson would cost a Python call for each
token, refuse the NaN that Python writes, and not say on which line it stopped.
"""

import json
import marshal
import re
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Any

from hoptrace_collector.importers import window as windows
from hoptrace_collector.importers.documents import OPENING, WAYS_DOWN
from hoptrace_collector.importers.window import Window
from hoptrace_collector.otlp.json import repaired

_MAX_VALUE = 64 * 2**20
_MAX_DEPTH = 12  # No format has its spans deeper.
_LONGEST_TOKEN = 16
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder()


class DamageError(Exception):
    """`position` is in the window's text, at or after its cursor."""

    def __init__(self, cause: str, position: int) -> None:
        super().__init__(cause)
        self.position = position


def whole(window: Window) -> Any:
    """The value at the cursor, if it ends in view. Otherwise the cursor stays."""
    try:
        value, end = _DECODER.raw_decode(window.text, window.at)
        if _SURROGATE.search(window.text, window.at, end):
            value = repaired(value)
    except RecursionError:
        raise DamageError("it is nested too deeply", window.at) from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise DamageError(cause, error.pos) from None
    except ValueError:
        raise DamageError("a number is too long", window.at) from None
    window.move(end)
    return value


class Pieces:
    """The document at the cursor. Iterating raises DamageError after all that was whole."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._is_array = window.peek() == "["

    def __iter__(self) -> Iterator[Any]:
        return self._split(0)

    def _split(self, depth: int) -> Iterator[Any]:
        opening = self._window.peek()
        if opening == "[" and depth < _MAX_DEPTH:
            yield from self._array(depth + 1)
        elif opening == "{" and depth < _MAX_DEPTH:
            yield from self._object(depth + 1)
        else:
            yield self._indivisible()

    def _array(self, depth: int) -> Iterator[list[Any]]:
        window = self._window
        items: list[Any] = []
        start = window.offset
        try:
            for _ in self._members("]"):
                try:
                    items.append(whole(window))
                except DamageError:
                    if items:
                        yield items
                        items = []
                    yield from ([piece] for piece in self._split(depth))
                if items and window.offset - start > windows.SIZE // 4:
                    yield items
                    items, start = [], window.offset
        except DamageError:
            if items:
                yield items
            raise
        if items:
            yield items

    def _object(self, depth: int) -> Iterator[dict[str, Any]]:
        context: dict[str, Any] = {}
        is_split = False
        damage = None
        with ExitStack() as stack:
            # Spans that come before their context, as Jaeger's do, wait for it on disk.
            waiting: IO[bytes] | None = None
            try:
                for _ in self._members("}"):
                    key = self._key()
                    if key not in WAYS_DOWN:
                        context[key] = self._indivisible()
                        continue
                    is_split = True
                    is_ready = not WAYS_DOWN[key] or context.keys() & WAYS_DOWN[key]
                    for piece in self._split(depth):
                        if is_ready:
                            yield context | {key: piece}
                        else:
                            waiting = waiting or stack.enter_context(TemporaryFile())
                            marshal.dump(marshal.dumps({key: piece}), waiting)
            except DamageError as error:
                damage = error
            if waiting:
                yield from (context | piece for piece in _replay(waiting))
        if damage:
            raise damage
        if not is_split:
            yield context

    def _members(self, closing: str) -> Iterator[None]:
        """Stops at the start of each member."""
        window = self._window
        window.move(window.at + 1)
        is_first = True
        while self._next() != closing:
            if not is_first:
                self._take(",")
            is_first = False
            yield
        window.move(window.at + 1)

    def _key(self) -> str:
        if self._next() != '"':
            raise DamageError("Expecting property name", self._window.at)
        key: str = self._indivisible()
        self._take(":")
        return key

    def _take(self, delimiter: str) -> None:
        if self._next() != delimiter:
            raise DamageError(f"Expecting {delimiter!r} delimiter", self._window.at)
        self._window.move(self._window.at + 1)
        self._next()

    def _next(self) -> str:
        """The next character, unless the file ends or the next document starts there."""
        window = self._window
        position = window.after_space(window.at)
        is_margin = position > window.at and window.text[position - 1] == "\n"
        if (position == len(window.text) and window.is_last) or (
            is_margin and not self._is_array and OPENING.match(window.text, position)
        ):
            raise DamageError("it ends early", window.at)
        return window.peek()

    def _indivisible(self) -> Any:
        window = self._window
        while True:
            try:
                return whole(window)
            except DamageError as error:
                in_view = len(window.text) - window.at
                is_at_edge = len(window.text) - error.position < _LONGEST_TOKEN
                if window.is_last or not (is_at_edge or str(error) == "Unterminated string"):
                    raise
                if in_view >= _MAX_VALUE:
                    raise DamageError("one value is over 64 MiB", window.at) from None
            window.fill(in_view + 1)


def _replay(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield marshal.loads(marshal.load(file))  # As bytes, since `load` reads item by item.
