"""Traces a user's own blackboard class, and a vector memory."""

import functools
import re
import threading
from collections.abc import Callable, Iterable, MutableMapping
from itertools import takewhile
from typing import Any

from hoptrace._state import access_spans
from hoptrace._state.access_spans import MISSING, key_text
from hoptrace._state.backends import InMapping
from hoptrace._state.in_place import Watch
from hoptrace._state.mapping import untraced
from hoptrace._tracing.proxy import Around, Call, Proxy

_WRITES = {"write": "write", "set": "write", "put": "write", "append": "append", "delete": "delete"}
_READS = ("read", "get")
_KEY = ("key", "section", "field")
_VALUE = ("value", "item", "content", "data", "entry")
_OPTIONS = re.compile(r"version|default|timeout|ttl|limit|since|force|overwrite")
_AUTHOR = ("agent", "agent_id", "agent_name", "author", "writer", "reader", "by")


class Blackboard(Proxy):
    """Wraps your own blackboard, and behaves as it does.

    It traces `write(key, value)`, `append(key, item)`, `delete(key)` and `read(key)`, plain or
    async. A write that raises or returns False counts as rejected.

    `stamps` is as for `State`.
    """

    _name: str
    _stamps: InMapping
    _watch: Watch

    def __init__(
        self, board: object, name: str = "board", *, stamps: MutableMapping[str, str] | None = None
    ) -> None:
        if not any(hasattr(board, method) for method in (*_WRITES, *_READS)):
            raise TypeError(f"hoptrace.Blackboard found no write, append or read in {board!r}")
        super().__init__(board)
        kept = InMapping({}, untraced(stamps) if stamps is not None else {})
        vars(self).update(
            _name=name, _stamps=kept, _watch=Watch(name, kept, threading.RLock(), False)
        )

    def _around(self, method: str) -> Callable[[Call], Around] | None:
        if method in _WRITES:
            return functools.partial(self._write, _WRITES[method])
        return self._read if method in _READS else None

    def _write(self, operation: str, call: Call) -> Around:
        key, value = _key_and_value(call, has_value=operation != "delete")
        if not key and operation == "write":  # The board is one log.
            operation = "append"
        self._watch.before_use(key, is_write=True)
        payload = MISSING if operation == "delete" else value
        # The board may wrap or copy what it is given, so the value that it holds is unknown.
        with access_spans.write(self._name, operation, key, payload, MISSING) as write:
            result = yield call.arguments()
            if result is False:
                write.rejected()
                return result
            with self._watch.lock:
                previous = self._stamps.stamp(key)
                self._stamps.restamp(
                    key, write.after(previous) if operation == "append" else write.stamp
                )
                self._watch.forget(key)
            write.replaced(previous)
        return result

    def _read(self, call: Call) -> Around:
        key, _ = _key_and_value(call, has_value=False)
        if not key:
            return (yield from self._read_all(call))
        self._watch.before_use(key)
        before = self._stamps.stamp(key)
        result = yield call.arguments()
        with self._watch.lock:
            # If a write came between, there is no telling which of the two was read.
            access_spans.read(
                self._name, key, result, before if before == self._stamps.stamp(key) else None
            )
            self._watch.hand_out(key, result)
        return result

    def _read_all(self, call: Call) -> Around:
        result = yield call.arguments()
        with self._watch.lock:
            for key in self._stamps.stamped():
                access_spans.read(self._name, key, None, self._stamps.stamp(key))
        return result


def _key_and_value(call: Call, has_value: bool) -> tuple[str, Any]:
    """The key is all that names the entry, such as a namespace and a key. It may be nothing."""
    rest = [name for name in call.named if name not in _AUTHOR and not _OPTIONS.search(name)]
    value = (call.pick(_VALUE) or next(reversed(rest), None)) if has_value else None
    naming = [n for n in takewhile(lambda name: name != value, rest) if n not in _KEY]
    parts = (call.named[name] for name in (*naming, *(n for n in rest if n in _KEY)))
    key = "/".join(key_text(part) for part in parts if part is not None)
    return key, call.named[value] if value else MISSING


class Memory:
    """Ties the searches of a vector memory, or any store of records, to the writes that they found.

    `stamps` is as for `State`.
    """

    def __init__(
        self, name: str = "memory", *, stamps: MutableMapping[str, str] | None = None
    ) -> None:
        self._name = name
        self._stamps = InMapping({}, untraced(stamps) if stamps is not None else {})

    def wrote(self, record_id: object, content: object = None) -> None:
        """Say that the running agent has stored this record."""
        with access_spans.write(self._name, "write", record_id, content, MISSING) as write:
            write.replaced(self._stamps.stamp(record_id))
            self._stamps.restamp(record_id, write.stamp)

    def searched(self, query: object, record_ids: Iterable[object]) -> None:
        """Say that the running agent's search has returned these records."""
        access_spans.search(
            self._name, query, ((key_text(i), self._stamps.stamp(i)) for i in record_ids)
        )
