"""Detects in-place changes to shared state, such as `board["notes"].append(x)`.

Readers get the stored object itself, never a proxy, so a change shows only as a new digest. The
digest is checked when the key is next used, and when a turn that holds the value takes its next
step or ends.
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
from hoptrace._state.backends import MappingBackend
from hoptrace._tracing import turns
from hoptrace._tracing.turns import Turn

_GUARD = Guard("look for changes to shared state")


@dataclass(slots=True, eq=False)
class _TrackedValue:
    """A mutable value that turns hold, with its digest and length as of the last check."""

    key: Any
    value: Any
    digest: str
    length: int | None
    # An ordered set of the turns that hold the value, the most recent last.
    holders: dict[Turn, None] = field(default_factory=dict)
    # The turn that got the value last, until it takes a step without having changed it.
    likely_writer: Turn | None = None


class MutationTracker:
    """Tracks the mutable values that turns got from one state, and records changes as writes.

    `sees_stored_values` is false if readers may get something other than the stored value, such as
    a copy. The digest of what they got is then left out of the stamp.
    """

    def __init__(
        self,
        name: str,
        backend: MappingBackend,
        lock: "threading.RLock",
        sees_stored_values: bool = True,
    ) -> None:
        self._name = name
        self._backend = backend
        self._sees_stored_values = sees_stored_values
        self.lock = lock
        self._tracked: dict[Any, _TrackedValue] = {}

    def check_before_access(self, key: Any, is_write: bool = False) -> None:
        """Record any change to the key's value, before the key is read or overwritten."""
        with _GUARD, self.lock:
            tracked = self._tracked.get(key)
            # A turn that reads a large value repeatedly does not pay for a digest each time.
            if tracked and (is_write or tracked.likely_writer is not turns.current_turn()):
                writer = tracked.likely_writer or next(reversed(tracked.holders))
                self._record_if_changed(tracked, writer)

    def untrack(self, key: Any) -> None:
        self._tracked.pop(key, None)

    def track(self, key: Any, value: Any) -> None:
        """Note that the running turn now holds `value`, and may change it in place."""
        with _GUARD:
            tracked, turn = self._tracked.get(key), turns.current_turn()
            if tracked is not None and tracked.value is not value:
                tracked = None
                del self._tracked[key]
            if turn is None or not _is_mutable(value):
                return
            if tracked is None:
                tracked = _TrackedValue(key, value, digest(value), _list_length(value))
                self._tracked[key] = tracked
            tracked.holders.pop(turn, None)
            tracked.holders[turn] = None
            tracked.likely_writer = turn
            turn.mutation_checks[id(self), key] = functools.partial(self._check_at_step, tracked)

    def _check_at_step(self, tracked: _TrackedValue, turn: Turn, is_ending: bool) -> None:
        # With one holder there is no doubt who made a change, so the check can wait.
        if not is_ending and len(tracked.holders) == 1:
            return
        with self.lock:
            if self._tracked.get(tracked.key) is tracked:
                self._record_if_changed(tracked, tracked.likely_writer or turn)
            if tracked.likely_writer is turn:
                tracked.likely_writer = None
            if is_ending:
                tracked.holders.pop(turn, None)
                if not tracked.holders and self._tracked.get(tracked.key) is tracked:
                    del self._tracked[tracked.key]

    def _record_if_changed(self, tracked: _TrackedValue, writer: Turn) -> None:
        key, value = tracked.key, tracked.value
        old_digest, old_length = tracked.digest, tracked.length
        tracked.digest, tracked.length = digest(value), _list_length(value)
        if tracked.digest == old_digest:
            return
        is_append = old_length is not None and digest(value[:old_length]) == old_digest
        operation, payload = ("append", value[old_length:]) if is_append else ("change", value)
        previous = self._backend.get_stamp(key)
        new_value = value if self._sees_stored_values else MISSING
        with access_spans.start_write(
            self._name, operation, key, payload, new_value, writer
        ) as write:
            self._backend.set_stamp(key, write.stamp_appended_to(previous))
            write.record_success(previous)


def _list_length(value: object) -> int | None:
    return len(value) if isinstance(value, list) else None


def _is_mutable(value: object) -> bool:
    return isinstance(value, list | dict | set | deque) or fields_of(value) is not None
