"""Where a `State` keeps its values, and their stamps beside them."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, Protocol

from hoptrace._guard import Guard
from hoptrace._state.access_spans import MISSING, Text, key_text

_STAMPING = Guard("keep track of who wrote shared state")
_MAX_TOMBSTONES = 1024
Condition = Callable[[Text], bool] | None


class RejectedError(Exception):
    """The stamp that was there did not meet the write's condition."""


class Backend(Protocol):
    def get(self, key: Any) -> tuple[Any, Text]:
        """The value, or MISSING, and its stamp."""

    def put(self, key: Any, value: Any, stamp: str | None, only_if: Condition = None) -> Text:
        """Set both, or with MISSING delete the value. Returns the stamp that was there."""

    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...


class InMapping:
    def __init__(
        self, data: MutableMapping[Any, Any], stamps: MutableMapping[str, str] | None
    ) -> None:
        self.data = data
        self._stamps: MutableMapping[Any, str] = {} if stamps is None else stamps
        self._key: Callable[[Any], Any] = _same if stamps is None else key_text
        self._deleted: dict[Any, None] = {}

    def get(self, key: Any) -> tuple[Any, Text]:
        try:
            value = self.data[key]
        except KeyError:
            value = MISSING
        return value, self.stamp(key)

    def stamp(self, key: Any) -> Text:
        with _STAMPING:
            return self._stamps.get(self._key(key))
        return None

    def stamped(self) -> list[Any]:
        with _STAMPING:
            return list(self._stamps)
        return []

    def restamp(self, key: Any, stamp: str | None) -> None:
        with _STAMPING:
            self._deleted.pop(key, None)
            self._stamps[self._key(key)] = stamp or ""

    def put(self, key: Any, value: Any, stamp: str | None, only_if: Condition = None) -> Text:
        previous = self.stamp(key)
        if only_if and not only_if(previous):
            raise RejectedError
        if value is MISSING:
            del self.data[key]
        else:
            self.data[key] = value
        self.restamp(key, stamp)
        if value is MISSING:
            self._bury(key)
        return previous

    def _bury(self, key: Any) -> None:
        self._deleted[key] = None
        if len(self._deleted) > _MAX_TOMBSTONES:
            oldest = next(iter(self._deleted))
            del self._deleted[oldest]
            with _STAMPING:
                self._stamps.pop(self._key(oldest), None)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)


def _same(key: Any) -> Any:
    return key


class InRedis:
    """A hash, with its stamps in a second hash that lies in the same cluster slot."""

    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        self._name = name
        self._stamps = f"{name}:hoptrace" if "{" in name else f"{{{name}}}:hoptrace"

    def get(self, key: Any) -> tuple[Any, Text]:
        value, stamp = (
            self._client.pipeline().hget(self._name, key).hget(self._stamps, key).execute()
        )
        return MISSING if value is None else value, stamp

    def put(self, key: Any, value: Any, stamp: str | None, only_if: Condition = None) -> Text:
        def attempt(pipeline: Any) -> None:
            if only_if and not only_if(pipeline.hget(self._stamps, key)):
                raise RejectedError
            pipeline.multi()
            pipeline.hget(self._stamps, key).hset(self._stamps, key, stamp or "")
            if value is MISSING:
                pipeline.hdel(self._name, key)
            else:
                pipeline.hset(self._name, key, value)

        previous: Text = self._client.transaction(attempt, *[self._stamps] * bool(only_if))[0]
        return previous

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._client.hkeys(self._name)))

    def __len__(self) -> int:
        return int(self._client.hlen(self._name))


class InSqlite:
    """A table's key and value columns, with the stamps in the table `hoptrace_stamps`."""

    def __init__(self, connection: Any, table: str, key: str, value: str) -> None:
        self._db = connection
        self._name = table
        self._table, self._key, self._value = (
            '"' + n.replace('"', '""') + '"' for n in (table, key, value)
        )
        self._run(
            f"create table if not exists {self._table} ({self._key} primary key, {self._value})"
        )
        with _STAMPING:
            self._run(
                "create table if not exists hoptrace_stamps"
                " (name, key, stamp, primary key (name, key))"
            )

    def get(self, key: Any) -> tuple[Any, Text]:
        with self._transaction("deferred"):
            rows = self._run(f"select {self._value} from {self._table} where {self._key} = ?", key)
            return rows[0][0] if rows else MISSING, self._stamp(key)

    def put(self, key: Any, value: Any, stamp: str | None, only_if: Condition = None) -> Text:
        table, where = self._table, f"where {self._key} = ?"
        with self._transaction("immediate"):
            previous = self._stamp(key)
            if only_if and not only_if(previous):
                raise RejectedError
            if value is MISSING:
                self._run(f"delete from {table} {where}", key)
            elif not self._db.execute(
                f"update {table} set {self._value} = ? {where}", (value, key)
            ).rowcount:
                self._run(
                    f"insert into {table} ({self._key}, {self._value}) values (?, ?)", key, value
                )
            with _STAMPING:
                self._run("replace into hoptrace_stamps values (?, ?, ?)", self._name, key, stamp)
            return previous

    def _stamp(self, key: Any) -> Text:
        with _STAMPING:
            rows = self._run(
                "select stamp from hoptrace_stamps where name = ? and key = ?", self._name, key
            )
            return rows[0][0] if rows else None
        return None

    def _run(self, statement: str, *parameters: Any) -> list[Any]:
        cursor = self._db.cursor()
        cursor.row_factory = None
        return list(cursor.execute(statement, parameters))

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        """Its own, unless the caller has one open, which is then the caller's to commit."""
        if self._db.in_transaction:
            yield
            return
        self._run(f"begin {mode}")
        try:
            yield
        except BaseException:
            self._run("rollback")
            raise
        self._run("commit")

    def __iter__(self) -> Iterator[Any]:
        return (key for (key,) in self._run(f"select {self._key} from {self._table}"))

    def __len__(self) -> int:
        return int(self._run(f"select count(*) from {self._table}")[0][0])
