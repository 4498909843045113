"""Notices changes in place, such as `board["notes"].append(x)`.

Readers get the very object that is stored, never a proxy. So a change shows only as a new digest,
when the key is next used or a turn that holds the value takes its next step or ends.
"""

import functools
import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from hoptrace._capture.serialize import digest, fields_of
from hoptrace._guard import Guard
from hoptrace._state import access_spans
from hoptrace._state.access_spans import MISSING
from hoptrace._state.backends import InMapping
from hoptrace._tracing import turns
from hoptrace._tracing.turns import Turn

_WATCHING = Guard("look for changes to shared state")


@dataclass(slots=True, eq=False)
class _Held:
    key: Any
    value: Any
    digest: str
    length: int | None
    holders: dict[Turn, None] = field(default_factory=dict)
    # The turn that was given the value last, until it has taken a step without changing it.
    likeliest: Turn | None = None


class Watch:
    def __init__(
        self, name: str, backend: InMapping, lock: "threading.RLock", is_whole: bool = True
    ) -> None:
        """`is_whole` says that what readers are handed is the value that the stamp is of."""
        self._name = name
        self._backend = backend
        self._is_whole = is_whole
        self.lock = lock
        self._held: dict[Any, _Held] = {}

    def before_use(self, key: Any, is_write: bool = False) -> None:
        with _WATCHING, self.lock:
            held = self._held.get(key)
            # A turn that keeps coming back to a large value does not pay for a digest each time.
            if held and (is_write or held.likeliest is not turns.current_turn()):
                self._check(held, held.likeliest or next(reversed(held.holders)))

    def forget(self, key: Any) -> None:
        self._held.pop(key, None)

    def hand_out(self, key: Any, value: Any) -> None:
        with _WATCHING:
            held, turn = self._held.get(key), turns.current_turn()
            if held is not None and held.value is not value:
                held = None
                del self._held[key]
            if turn is None or not _is_mutable(value):
                return
            if held is None:
                held = self._held[key] = _Held(key, value, digest(value), _length(value))
            held.holders.pop(turn, None)
            held.holders[turn] = None
            held.likeliest = turn
            turn.watchers[id(self), key] = functools.partial(self._at_step, held)

    def _at_step(self, held: _Held, turn: Turn, is_ending: bool) -> None:
        if not is_ending and len(held.holders) == 1:
            return
        with self.lock:
            if self._held.get(held.key) is held:
                self._check(held, held.likeliest or turn)
            if held.likeliest is turn:
                held.likeliest = None
            if is_ending:
                held.holders.pop(turn, None)
                if not held.holders and self._held.get(held.key) is held:
                    del self._held[held.key]

    def _check(self, held: _Held, turn: Turn) -> None:
        before, length = held.digest, held.length
        held.digest, held.length = digest(held.value), _length(held.value)
        if held.digest == before:
            return
        is_append = length is not None and digest(held.value[:length]) == before
        operation, payload = (
            ("append", held.value[length:]) if is_append else ("change", held.value)
        )
        previous = self._backend.stamp(held.key)
        with access_spans.write(
            self._name,
            operation,
            held.key,
            payload,
            held.value if self._is_whole else MISSING,
            turn,
        ) as write:
            self._backend.restamp(held.key, write.after(previous))
            write.replaced(previous)


def _length(value: object) -> int | None:
    return len(value) if isinstance(value, list) else None


def _is_mutable(value: object) -> bool:
    return isinstance(value, list | dict | set | deque) or fields_of(value) is not None
