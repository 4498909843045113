"""The backends of `State`: a mapping, Redis or SQLite. Each stores values and their stamps."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, Protocol

from hoptrace._guard import Guard
from hoptrace._protocol.stamps import StoredStamp
from hoptrace._state.access_spans import MISSING, key_text

_STAMP_GUARD = Guard("keep track of who wrote shared state")
_MAX_TOMBSTONES = 1024
WriteCondition = Callable[[StoredStamp], bool] | None


class RejectedError(Exception):
    """The key's current stamp did not meet the write's condition."""


class Backend(Protocol):
    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        """Return the value, or MISSING, and its stamp."""

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> StoredStamp:
        """Set the value and its stamp, and return the previous stamp. MISSING deletes the value.

        Raise `RejectedError` if `only_if` is false for the current stamp.
        """

    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...


class MappingBackend:
    """A mapping, with its stamps in a second mapping: the user's, or else a private dict."""

    def __init__(
        self, data: MutableMapping[Any, Any], stamps: MutableMapping[str, str] | None
    ) -> None:
        self.data = data
        self._stamps: MutableMapping[Any, str] = {} if stamps is None else stamps
        # Converts a key of the data to a key of the stamps. A user's mapping needs strings.
        self._key: Callable[[Any], Any] = _identity if stamps is None else key_text
        # An ordered set of deleted keys whose stamps are still kept, oldest first.
        self._deleted: dict[Any, None] = {}

    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        try:
            value = self.data[key]
        except KeyError:
            value = MISSING
        return value, self.get_stamp(key)

    def get_stamp(self, key: Any) -> StoredStamp:
        with _STAMP_GUARD:
            return self._stamps.get(self._key(key))
        return None

    def stamped_keys(self) -> list[Any]:
        with _STAMP_GUARD:
            return list(self._stamps)
        return []

    def set_stamp(self, key: Any, stamp: str | None) -> None:
        with _STAMP_GUARD:
            self._deleted.pop(key, None)
            self._stamps[self._key(key)] = stamp or ""

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> StoredStamp:
        previous = self.get_stamp(key)
        if only_if and not only_if(previous):
            raise RejectedError
        if value is MISSING:
            del self.data[key]
        else:
            self.data[key] = value
        self.set_stamp(key, stamp)
        if value is MISSING:
            self._add_tombstone(key)
        return previous

    def _add_tombstone(self, key: Any) -> None:
        self._deleted[key] = None
        if len(self._deleted) > _MAX_TOMBSTONES:
            oldest = next(iter(self._deleted))
            del self._deleted[oldest]
            with _STAMP_GUARD:
                self._stamps.pop(self._key(oldest), None)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)


def _identity(key: Any) -> Any:
    return key


class RedisBackend:
    """A Redis hash, with its stamps in a second hash in the same cluster slot."""

    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        self._name = name
        self._stamps = f"{name}:hoptrace" if "{" in name else f"{{{name}}}:hoptrace"

    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        value, stamp = (
            self._client.pipeline().hget(self._name, key).hget(self._stamps, key).execute()
        )
        return MISSING if value is None else value, stamp

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> StoredStamp:
        def attempt(pipeline: Any) -> None:
            if only_if and not only_if(pipeline.hget(self._stamps, key)):
                raise RejectedError
            pipeline.multi()
            pipeline.hget(self._stamps, key).hset(self._stamps, key, stamp or "")
            if value is MISSING:
                pipeline.hdel(self._name, key)
            else:
                pipeline.hset(self._name, key, value)

        watched_keys = [self._stamps] if only_if else []
        previous: StoredStamp = self._client.transaction(attempt, *watched_keys)[0]
        return previous

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._client.hkeys(self._name)))

    def __len__(self) -> int:
        return int(self._client.hlen(self._name))


class SqliteBackend:
    """A table's key and value columns, with the stamps in the table `hoptrace_stamps`."""

    def __init__(self, connection: Any, table: str, key: str, value: str) -> None:
        self._db = connection
        self._name = table
        self._table, self._key, self._value = (
            '"' + name.replace('"', '""') + '"' for name in (table, key, value)
        )
        self._execute(
            f"create table if not exists {self._table} ({self._key} primary key, {self._value})"
        )
        with _STAMP_GUARD:
            self._execute(
                "create table if not exists hoptrace_stamps"
                " (name, key, stamp, primary key (name, key))"
            )

    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        with self._transaction("deferred"):
            rows = self._execute(
                f"select {self._value} from {self._table} where {self._key} = ?", key
            )
            return rows[0][0] if rows else MISSING, self._get_stamp(key)

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> StoredStamp:
        table, where = self._table, f"where {self._key} = ?"
        with self._transaction("immediate"):
            previous = self._get_stamp(key)
            if only_if and not only_if(previous):
                raise RejectedError
            if value is MISSING:
                self._execute(f"delete from {table} {where}", key)
            elif not self._db.execute(
                f"update {table} set {self._value} = ? {where}", (value, key)
            ).rowcount:
                self._execute(
                    f"insert into {table} ({self._key}, {self._value}) values (?, ?)", key, value
                )
            with _STAMP_GUARD:
                self._execute(
                    "replace into hoptrace_stamps values (?, ?, ?)", self._name, key, stamp
                )
            return previous

    def _get_stamp(self, key: Any) -> StoredStamp:
        with _STAMP_GUARD:
            rows = self._execute(
                "select stamp from hoptrace_stamps where name = ? and key = ?", self._name, key
            )
            return rows[0][0] if rows else None
        return None

    def _execute(self, statement: str, *parameters: Any) -> list[Any]:
        cursor = self._db.cursor()
        cursor.row_factory = None
        return list(cursor.execute(statement, parameters))

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        """Run a block in a transaction. If the caller has one open, the caller commits it."""
        if self._db.in_transaction:
            yield
            return
        self._execute(f"begin {mode}")
        try:
            yield
        except BaseException:
            self._execute("rollback")
            raise
        self._execute("commit")

    def __iter__(self) -> Iterator[Any]:
        return (key for (key,) in self._execute(f"select {self._key} from {self._table}"))

    def __len__(self) -> int:
        return int(self._execute(f"select count(*) from {self._table}")[0][0])
