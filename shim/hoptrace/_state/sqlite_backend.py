"""`State` in a SQLite table, with its stamps in the table `hoptrace_stamps`."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hoptrace._guard import warn_once
from hoptrace._protocol.stamps import StoredStamp
from hoptrace._state.access_spans import MISSING
from hoptrace._state.backends import RejectedError, WriteCondition, Written, scalar_fingerprint

# Without a rowid, writing a stamp leaves the program's `last_insert_rowid()` alone.
_CREATE_STAMPS = (
    "create table if not exists hoptrace_stamps"
    " (name, key, stamp, primary key (name, key)) without rowid"
)
# A connection has one transaction, so the states that share it must take turns.
_locks: "weakref.WeakValueDictionary[int, threading.RLock]" = weakref.WeakValueDictionary()


class SqliteBackend:
    """Two columns of a table. It never ends the caller's transaction.

    If `commit` is true, a write outside any transaction is committed at once. Otherwise it begins a
    transaction whenever a plain `UPDATE` would.
    """

    def __init__(self, connection: Any, table: str, key: str, value: str, commit: bool) -> None:
        self._db = connection
        self._name = table
        self._table, self._key, self._value = (
            '"' + name.replace('"', '""') + '"' for name in (table, key, value)
        )
        self._commit = commit
        self._lock = _locks.setdefault(id(connection), threading.RLock())
        self._create_table()
        self._create_stamps_early()

    def _create_stamps_early(self) -> None:
        """Create the stamps' table between transactions, if the database allows it.

        Rolling back a change of schema would abort all the cursors of the connection.
        """
        if not self._db.in_transaction:
            with suppress(self._db.DatabaseError):
                self._execute(_CREATE_STAMPS)

    def _create_table(self) -> None:
        columns = f"{self._key} primary key, {self._value}"
        self._execute(f"create table if not exists {self._table} ({columns})")

    def fingerprint(self, value: Any) -> object:
        return scalar_fingerprint(value)

    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        with self._lock:
            try:
                # One statement sees one snapshot, and needs no transaction.
                [(value, exists, stamp), *_] = self._execute(
                    f"select t.{self._value}, t.{self._key} is not null, s.stamp from (select 1)"
                    f" left join {self._table} t on t.{self._key} = ?"
                    " left join hoptrace_stamps s on s.name = ? and s.key = ?",
                    key,
                    self._name,
                    key,
                )
            except self._db.DatabaseError as error:
                if "hoptrace_stamps" not in str(error) and "no such table" not in str(error):
                    raise
                return self._get_value(key), None
            return value if exists else MISSING, stamp

    def _get_value(self, key: Any) -> Any:
        rows = self._query(
            f"select t.{self._value} from {self._table} t where t.{self._key} = ?", key
        )
        return rows[0][0] if rows else MISSING

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> Written:
        table, where = self._table, f"where {self._key} = ?"
        with self._lock, self._transaction():
            # Lock first: SQLite waits for a busy database only if the transaction has not read yet.
            self._query(f"update {table} set {self._value} = null where 0")
            current, previous = self.get(key)
            if only_if and not only_if(current, previous):
                raise RejectedError
            if value is MISSING:
                self._execute(f"delete from {table} {where}", key)
            elif current is MISSING:
                self._execute(
                    f"insert into {table} ({self._key}, {self._value}) values (?, ?)", key, value
                )
            else:
                self._execute(f"update {table} set {self._value} = ? {where}", value, key)
            self._set_stamp(key, stamp)  # Last, so that a failed write leaves nothing to undo.
            return Written(previous, self._get_value(key))  # A column may convert what it is given.

    def _set_stamp(self, key: Any, stamp: str | None) -> None:
        try:
            self._execute(_CREATE_STAMPS)
            self._execute("replace into hoptrace_stamps values (?, ?, ?)", self._name, key, stamp)
        except self._db.DatabaseError as error:
            if not self._db.in_transaction:
                raise  # Some errors, such as a full disk, make SQLite roll everything back.
            warn_once("sqlite stamps", f"could not record who wrote {self._name} ({error})")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Run a block in the caller's transaction, or else in a new one."""
        is_own = not self._db.in_transaction
        if is_own:
            self._create_stamps_early()
            self._execute("begin immediate")
        is_autocommit = (
            self._db.isolation_level is None or getattr(self._db, "autocommit", None) is True
        )
        try:
            yield
            if is_own and (self._commit or is_autocommit):
                self._execute("commit")
        except BaseException:
            # A commit that fails as busy leaves its transaction open, to swallow all later writes.
            if self._db.in_transaction and is_own:
                self._execute("rollback")
            raise

    def _query(self, statement: str, *parameters: Any) -> list[Any]:
        """Run a statement on the table, which a rollback by the caller may have removed."""
        try:
            return self._execute(statement, *parameters)
        except self._db.OperationalError as error:
            if str(error) != f"no such table: {self._name}":
                raise
        self._create_table()
        return self._execute(statement, *parameters)

    def _execute(self, statement: str, *parameters: Any) -> list[Any]:
        cursor = self._db.cursor()
        cursor.row_factory = None
        return list(cursor.execute(statement, parameters))

    def __iter__(self) -> Iterator[Any]:
        return (key for (key,) in self._query(f"select t.{self._key} from {self._table} t"))

    def __len__(self) -> int:
        return int(self._query(f"select count(*) from {self._table}")[0][0])
