"""`State`: shared state as a mapping."""

import threading
from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

from hoptrace._protocol import stamps
from hoptrace._protocol.stamps import StoredStamp
from hoptrace._state import access_spans
from hoptrace._state.access_spans import MISSING
from hoptrace._state.backends import (
    Backend,
    MappingBackend,
    RedisBackend,
    RejectedError,
    SqliteBackend,
)
from hoptrace._state.mutations import MutationTracker

if TYPE_CHECKING:
    import sqlite3

K = TypeVar("K")
V = TypeVar("V")


class State(MutableMapping[K, V]):
    """Wraps a mapping that agents share. A read records which write it saw.

    Args:
        data: The mapping; by default a new dict.
        name: What to call it in traces.
        stamps: If other processes share `data`, a mapping of strings that they share too. It
            stores the stamps, which record who wrote each key.
    """

    def __init__(
        self,
        data: MutableMapping[K, V] | None = None,
        name: str = "state",
        *,
        stamps: MutableMapping[str, str] | None = None,
    ) -> None:
        self.__setstate__(
            (name, MappingBackend({} if data is None else data, without_tracing(stamps)))
        )

    @staticmethod
    def redis(client: Any, name: str) -> "State[Any, Any]":
        """Wrap the Redis hash `name`. The hash `{name}:hoptrace` records who wrote each field."""
        return _from_backend(name, RedisBackend(client, name))

    @staticmethod
    def sqlite(
        connection: "sqlite3.Connection", table: str, key: str = "key", value: str = "value"
    ) -> "State[Any, Any]":
        """Wrap two columns of a table. The table `hoptrace_stamps` records who wrote each row."""
        return _from_backend(table, SqliteBackend(connection, table, key, value))

    def __getstate__(self) -> tuple[str, Backend]:
        return self._name, self._backend

    def __setstate__(self, state: tuple[str, Backend]) -> None:
        self._name, self._backend = name, backend = state
        # The lock keeps each value consistent with its stamp.
        self._lock = threading.RLock()
        self._tracker = (
            MutationTracker(name, backend, self._lock)
            if isinstance(backend, MappingBackend)
            else None
        )

    def __getitem__(self, key: K) -> V:
        with self._lock:
            if self._tracker:
                self._tracker.check_before_access(key)
            value: V
            value, stamp = self._backend.get(key)
            access_spans.record_read(self._name, key, value, stamp)
            if value is MISSING:
                raise KeyError(key)
            if self._tracker:
                self._tracker.track(key, value)
            return value

    def __setitem__(self, key: K, value: V) -> None:
        self._write("write", key, value)

    def __delitem__(self, key: K) -> None:
        with self._lock:
            if not self._has_key(key):
                raise KeyError(key)
            self._write("delete", key, MISSING)

    def set_if_unchanged(self, key: K, value: V) -> bool:
        """Write optimistically: only if nobody has written the key since this turn last read it.

        If the running agent has not read the key, it must never have been written. Returns whether
        the write succeeded.
        """
        return self._write("write", key, value, is_optimistic=True)

    def _write(self, operation: str, key: K, value: Any, is_optimistic: bool = False) -> bool:
        with self._lock:
            if self._tracker:
                self._tracker.check_before_access(key, is_write=True)
            with access_spans.start_write(self._name, operation, key, value, value) as write:

                def is_unchanged(stamp: StoredStamp) -> bool:
                    return stamps.parse(stamp).version == (write.based_on or "")

                try:
                    previous = self._backend.put(
                        key, value, write.stamp, is_unchanged if is_optimistic else None
                    )
                except RejectedError:
                    write.record_rejection()
                    return False
                write.record_success(previous)
            if self._tracker:
                self._tracker.untrack(key)
                self._tracker.track(key, value)
            return True

    def _has_key(self, key: Any) -> bool:
        if isinstance(self._backend, MappingBackend):
            return key in self._backend.data
        return self._backend.get(key)[0] is not MISSING

    def __contains__(self, key: Any) -> bool:
        with self._lock:
            is_present = self._has_key(key)
            if not is_present:  # An agent that polls for a key is waiting for its write.
                stamp = (
                    self._backend.get_stamp(key)
                    if isinstance(self._backend, MappingBackend)
                    else None
                )
                access_spans.record_read(self._name, key, MISSING, stamp)
            return is_present

    def get(self, key: K, default: Any = None) -> Any:
        with self._lock:  # Test with `in` first, so that a defaultdict does not create the key.
            if key not in self:
                return default
            return self[key]

    def setdefault(self, key: K, default: Any = None) -> Any:
        with self._lock:
            if key in self:
                return self[key]
            self[key] = default
            return default

    def popitem(self) -> tuple[K, V]:
        with self._lock:
            if not (keys := list(self)):
                raise KeyError("popitem(): the state is empty")
            return keys[-1], self.pop(keys[-1])

    def copy(self) -> dict[K, V]:
        """Return the contents as a plain dict. This counts as a read of every key."""
        return dict(self)

    __copy__ = copy

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._backend)

    def __len__(self) -> int:
        return len(self._backend)

    def __repr__(self) -> str:
        contents = repr(self._backend.data) if isinstance(self._backend, MappingBackend) else "..."
        return f"hoptrace.State({contents}, name={self._name!r})"


def _from_backend(name: str, backend: Backend) -> State[Any, Any]:
    state: State[Any, Any] = State.__new__(State)
    state.__setstate__((name, backend))
    return state


class _UntracedState(MutableMapping[str, str]):
    """An untraced view of a `State`, for when it stores the stamps of another wrapper."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __getitem__(self, key: str) -> str:
        value: str = self._backend.get(key)[0]
        if value is MISSING:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: str) -> None:
        self._backend.put(key, value, None)

    def __delitem__(self, key: str) -> None:
        self._backend.put(key, MISSING, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._backend)

    def __len__(self) -> int:
        return len(self._backend)


def without_tracing(stamps: MutableMapping[str, str] | None) -> MutableMapping[str, str] | None:
    """Return a `stamps` argument in a form that can be used without recording spans."""
    return _UntracedState(stamps._backend) if isinstance(stamps, State) else stamps
