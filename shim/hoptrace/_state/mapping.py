"""`State`: shared state as a mapping."""

import threading
from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

from hoptrace._protocol import stamps
from hoptrace._state import access_spans
from hoptrace._state.access_spans import MISSING, Text
from hoptrace._state.backends import Backend, InMapping, InRedis, InSqlite, RejectedError
from hoptrace._state.in_place import Watch

if TYPE_CHECKING:
    import sqlite3

K = TypeVar("K")
V = TypeVar("V")


class State(MutableMapping[K, V]):
    """Wraps a mapping that agents share. A read records which write it saw.

    Args:
        data: The mapping; by default a new dict.
        name: What to call it in traces.
        stamps: If other processes share `data`, a mapping of strings that they share too, in which
            to note who wrote each key.
    """

    def __init__(
        self,
        data: MutableMapping[K, V] | None = None,
        name: str = "state",
        *,
        stamps: MutableMapping[str, str] | None = None,
    ) -> None:
        self.__setstate__((name, InMapping({} if data is None else data, untraced(stamps))))

    @staticmethod
    def redis(client: Any, name: str) -> "State[Any, Any]":
        """The Redis hash `name`. Who wrote each field is noted in the hash `{name}:hoptrace`."""
        return _over(name, InRedis(client, name))

    @staticmethod
    def sqlite(
        connection: "sqlite3.Connection", table: str, key: str = "key", value: str = "value"
    ) -> "State[Any, Any]":
        """Two columns of a table. Who wrote each row is noted in the table `hoptrace_stamps`."""
        return _over(table, InSqlite(connection, table, key, value))

    def __getstate__(self) -> tuple[str, Backend]:
        return self._name, self._backend

    def __setstate__(self, state: tuple[str, Backend]) -> None:
        self._name, self._backend = name, backend = state
        # Keeps a value and its stamp in step.
        self._lock = threading.RLock()
        self._watch = Watch(name, backend, self._lock) if isinstance(backend, InMapping) else None

    def __getitem__(self, key: K) -> V:
        with self._lock:
            if self._watch:
                self._watch.before_use(key)
            value: V
            value, stamp = self._backend.get(key)
            access_spans.read(self._name, key, value, stamp)
            if value is MISSING:
                raise KeyError(key)
            if self._watch:
                self._watch.hand_out(key, value)
            return value

    def __setitem__(self, key: K, value: V) -> None:
        self._write("write", key, value)

    def __delitem__(self, key: K) -> None:
        with self._lock:
            if not self._has(key):
                raise KeyError(key)
            self._write("delete", key, MISSING)

    def set_if_unchanged(self, key: K, value: V) -> bool:
        """An optimistic write: only if nobody has written the key since this turn last read it.

        A key that the running agent has not read must not have been written at all.
        Returns whether it wrote.
        """
        return self._write("write", key, value, is_optimistic=True)

    def _write(self, operation: str, key: K, value: Any, is_optimistic: bool = False) -> bool:
        with self._lock:
            if self._watch:
                self._watch.before_use(key, is_write=True)
            with access_spans.write(self._name, operation, key, value, value) as write:

                def is_unchanged(stamp: Text) -> bool:
                    return stamps.parse(stamp).version == (write.based_on or "")

                try:
                    previous = self._backend.put(
                        key, value, write.stamp, is_unchanged if is_optimistic else None
                    )
                except RejectedError:
                    write.rejected()
                    return False
                write.replaced(previous)
            if self._watch:
                self._watch.forget(key)
                self._watch.hand_out(key, value)
            return True

    def _has(self, key: Any) -> bool:
        if isinstance(self._backend, InMapping):
            return key in self._backend.data
        return self._backend.get(key)[0] is not MISSING

    def __contains__(self, key: Any) -> bool:
        with self._lock:
            found = self._has(key)
            if not found:  # An agent that polls for a key is waiting for its write.
                stamp = self._backend.stamp(key) if isinstance(self._backend, InMapping) else None
                access_spans.read(self._name, key, MISSING, stamp)
            return found

    def get(self, key: K, default: Any = None) -> Any:
        with self._lock:  # By way of `in`, so that a defaultdict does not make the key.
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
        """A plain dict of all that it holds, which reads every key."""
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
        held = repr(self._backend.data) if isinstance(self._backend, InMapping) else "..."
        return f"hoptrace.State({held}, name={self._name!r})"


def _over(name: str, backend: Backend) -> State[Any, Any]:
    state: State[Any, Any] = State.__new__(State)
    state.__setstate__((name, backend))
    return state


class _Untraced(MutableMapping[str, str]):
    """A `State` that serves to hold another's stamps."""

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


def untraced(stamps: MutableMapping[str, str] | None) -> MutableMapping[str, str] | None:
    return _Untraced(stamps._backend) if isinstance(stamps, State) else stamps
