"""Follows a program through a batch of entries of several runs, so each run pays for its own.

An entry is a tuple of an id and a message. Where it is unclear which entry the program is working
on, the work stays in the receiver's own run.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry import trace

from hoptrace._guard import Guard
from hoptrace._messaging.messages import ReceiveAttempt
from hoptrace._messaging.receipt import leave_messages, return_to
from hoptrace._tracing import spans, turns
from hoptrace._tracing.turns import Cursor, Turn

_GUARD = Guard("follow a batch of messages")


class Batch:
    """The messages of one read. Create it in the context of the reader."""

    def __init__(self) -> None:
        self.headers: dict[int, dict[str, str] | None] = {}  # By the id of each message.
        self._reader = spans.current_thread(), _invocation()
        # Where the receipt of each message left the cursor, for each invocation that received it.
        self._receipts: dict[tuple[int, Turn | None], Cursor] = {}
        self._looping_threads: set[str] = set()
        # The cursor of the message that was last taken out of an entry, and those taken before it
        # with no work in between.
        self._cursor: Cursor | None = None
        self._passed_over: list[int] = []

    def holds(self, entry: object) -> bool:
        return isinstance(entry, tuple | list) and len(entry) > 1 and id(entry[1]) in self.headers

    def loop(self, entries: Iterator[Any]) -> Iterator[Any]:
        """Yield each entry in its message's run. A loop inside this one is only a look-up."""
        if (thread := spans.current_thread()) in self._looping_threads:
            yield from entries
            return
        self._looping_threads.add(thread)
        try:
            for entry in entries:
                if self.holds(entry):
                    with _GUARD:
                        self._go_to(entry[1])
                yield entry
        finally:
            self._looping_threads.discard(thread)
            self._cursor, self._passed_over = None, []
        with _GUARD:
            leave_messages()

    def take(self, message: object) -> None:
        """Note that the program has taken a message out of its entry, as in a sorted copy."""
        if self._looping_threads or (spans.current_thread(), _invocation()) != self._reader:
            return
        if not isinstance(trace.get_current_span(), Cursor):
            return  # It is inside a tool, or a block with a run of its own.
        if self._passed_over[-1:] == [id(message)]:
            return
        if self._cursor is None or self._cursor.has_steps:
            self._passed_over = []
        self._passed_over.append(id(message))
        self._go_to(message)
        if len(self._passed_over) > 1:  # It is collecting messages, to work on them together.
            leave_messages()
        self._cursor = turns.current_cursor()
        if len(self._passed_over) >= len(self.headers):
            self._passed_over = []

    def _go_to(self, message: object) -> None:
        leave_messages()
        key = id(message), _invocation()
        if key in self._receipts:
            return_to(self._receipts[key])
        else:
            ReceiveAttempt(blocks=False).succeeded([(message, self.headers.get(id(message)))])
            if cursor := turns.current_cursor():
                self._receipts[key] = cursor
                cursor.has_steps = False  # The receipt itself is not work.


class Entry(tuple[Any, ...]):
    """An entry that tells its batch when it is unpacked, or its message is looked up."""

    batch: Batch

    def __iter__(self) -> Iterator[Any]:
        self._take()
        return super().__iter__()

    def __getitem__(self, index: Any) -> Any:
        if index in (1, -1):
            self._take()
        return super().__getitem__(index)

    def __reduce__(self) -> Any:
        return tuple, (self[:],)

    def _take(self) -> None:
        with _GUARD:
            if not _is_called_by_shim(3):
                self.batch.take(super().__getitem__(1))


class Entries(list[Any]):
    """A list of entries that tells their batch when a loop gets to each."""

    def __init__(self, entries: Iterable[Any], batch: Batch) -> None:
        super().__init__(
            Entry(each) if type(each) is tuple and batch.holds(each) else each for each in entries
        )
        self._batch = batch
        for entry in super().__iter__():
            if type(entry) is Entry:
                entry.batch = batch

    def __iter__(self) -> Iterator[Any]:
        entries = super().__iter__()
        return entries if _is_called_by_shim(2) else self._batch.loop(entries)

    def __getitem__(self, index: Any) -> Any:
        entry = super().__getitem__(index)
        # A program looks at the last entry for its id, not to work on it.
        return entry[:] if type(entry) is Entry and index < 0 else entry

    def __reduce__(self) -> Any:
        return list, (list.copy(self),)


def _invocation() -> Turn | None:
    turn = turns.current_turn()
    return turn.initial if turn else None


def _is_called_by_shim(depth: int) -> bool:
    """Whether the shim is only recording the value, as an argument or a result."""
    return str(sys._getframe(depth).f_globals.get("__name__")).startswith("hoptrace.")
