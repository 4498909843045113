"""`State`: shared state as a mapping."""

import inspect
import threading
from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

from hoptrace._guard import Guard
from hoptrace._protocol import stamps
from hoptrace._protocol.stamps import StoredStamp
from hoptrace._state import access_spans
from hoptrace._state.access_spans import MISSING, key_text
from hoptrace._state.backends import (
    Backend,
    MappingBackend,
    RejectedError,
    WriteCondition,
)
from hoptrace._state.mutations import MutationTracker
from hoptrace._state.redis_backend import RedisBackend
from hoptrace._state.sqlite_backend import SqliteBackend
from hoptrace._tracing import spans, turns

if TYPE_CHECKING:
    import sqlite3

K = TypeVar("K")
V = TypeVar("V")
_GUARD = Guard("trace shared state")
_MAX_SEEN = 100_000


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
        if inspect.iscoroutinefunction(getattr(client, "execute_command", None)) or hasattr(
            client, "multi"
        ):
            raise TypeError(
                "State.redis needs a synchronous client, such as redis.Redis(), and not one from "
                "redis.asyncio or a pipeline: a mapping has to answer at once"
            )
        return _from_backend(name, RedisBackend(client, name))

    @staticmethod
    def sqlite(
        connection: "sqlite3.Connection",
        table: str,
        key: str = "key",
        value: str = "value",
        *,
        commit: bool = True,
    ) -> "State[Any, Any]":
        """Wrap two columns of a table. The table `hoptrace_stamps` records who wrote each row.

        A write inside your transaction is part of it, and any other is committed at once. With
        `commit=False`, a write begins a transaction as a plain `UPDATE` does, and you end it.
        """
        if inspect.iscoroutinefunction(getattr(connection, "commit", None)):
            raise TypeError("State.sqlite needs a synchronous connection, from sqlite3.connect()")
        return _from_backend(table, SqliteBackend(connection, table, key, value, commit))

    def __getstate__(self) -> tuple[str, Backend]:
        return self._name, self._backend

    def __setstate__(self, state: tuple[str, Backend]) -> None:
        self._name, self._backend = name, backend = state
        # The lock keeps each value consistent with its stamp.
        self._lock = threading.RLock()
        self._seen_outside_turns: dict[object, tuple[str, object]] = {}
        self._tracker = (
            MutationTracker(name, backend, self._lock)
            if isinstance(backend, MappingBackend)
            else None
        )

    def __getitem__(self, key: K) -> V:
        value: V = self._read(key, self._backend.get)
        if value is MISSING:
            raise KeyError(key)
        return value

    def get(self, key: K, default: Any = None) -> Any:
        value = self._read(key, self._peek)
        return default if value is MISSING else value

    def __contains__(self, key: Any) -> bool:
        with self._lock:
            value, stamp = self._peek(key)
            if value is MISSING:  # An agent that polls for a key is waiting for its write.
                self._record_read(key, value, stamp)
            return value is not MISSING

    def __setitem__(self, key: K, value: V) -> None:
        self._write("write", key, value)

    def __delitem__(self, key: K) -> None:
        with self._lock:
            if self._peek(key)[0] is MISSING:
                raise KeyError(key)
            self._write("delete", key, MISSING)

    def set_if_unchanged(self, key: K, value: V) -> bool:
        """Write optimistically: only if nobody has written the key since this turn last read it.

        If the running agent has not read the key, it must never have been written. Returns whether
        the write succeeded.
        """

        def is_unchanged(current: Any, stamp: StoredStamp) -> bool:
            seen, seen_key = self._seen_values(key)
            version, fingerprint = seen.get(seen_key) or ("", self._backend.fingerprint(MISSING))
            turn = turns.current_turn()
            # The turn's own change in place gives the key a new version too.
            own_version = turn and turn.versions_seen.get((self._name, key_text(key)))
            has_same_version = stamps.parse(stamp).version in (version, own_version, "")
            return has_same_version and self._backend.fingerprint(current) == fingerprint

        return self._write("write", key, value, is_unchanged)

    def setdefault(self, key: K, default: Any = None) -> Any:
        with self._lock:
            while (value := self.get(key, MISSING)) is MISSING:
                # Another process may set the key in between.
                if self._write("write", key, default, lambda current, _: current is MISSING):
                    return default
            return value

    def _peek(self, key: Any) -> tuple[Any, StoredStamp]:
        backend = self._backend
        return backend.peek(key) if isinstance(backend, MappingBackend) else backend.get(key)

    def _read(self, key: K, get: Callable[[Any], tuple[Any, StoredStamp]]) -> Any:
        with self._lock:
            if self._tracker:
                self._tracker.check_before_access(key)
            value, stamp = get(key)
            self._record_read(key, value, stamp)
            if self._tracker and value is not MISSING:
                self._tracker.track(key, value)
            return value

    def _record_read(self, key: K, value: Any, stamp: StoredStamp) -> None:
        access_spans.record_read(self._name, key, value, stamp)
        self._remember(key, value, stamp)

    def _write(self, operation: str, key: K, value: Any, only_if: WriteCondition = None) -> bool:
        with self._lock:
            if self._tracker:
                self._tracker.check_before_access(key, is_write=True)
            with access_spans.start_write(self._name, operation, key, value, value) as write:
                try:
                    written = self._backend.put(key, value, write.stamp, only_if)
                except RejectedError:
                    write.record_rejection()
                    return False
                write.record_success(written.previous_stamp)
            self._remember(key, written.value, write.stamp)
            if self._tracker:
                self._tracker.untrack(key)
                self._tracker.track(key, value)
            return True

    def _remember(self, key: K, value: Any, stamp: StoredStamp) -> None:
        """Note what the running code has seen of the key, for `set_if_unchanged`."""
        with _GUARD:
            seen, seen_key = self._seen_values(key)
            seen.pop(seen_key, None)
            seen[seen_key] = stamps.parse(stamp).version, self._backend.fingerprint(value)
            if len(seen) > _MAX_SEEN:
                del seen[next(iter(seen))]

    def _seen_values(self, key: K) -> tuple[dict[object, tuple[str, object]], object]:
        """Return where the running turn, or else thread or task, keeps what it saw of the key."""
        if turn := turns.current_turn():
            return turn.values_seen, (self._name, key_text(key))
        return self._seen_outside_turns, (spans.current_thread(), key_text(key))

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
