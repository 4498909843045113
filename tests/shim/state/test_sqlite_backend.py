"""`State.sqlite` keeps to SQLite's transactions, exactly as plain statements do."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import hoptrace
from support.agents import act

KEYS = st.sampled_from(["a", "b", 1])
VALUES = st.sampled_from(["x", 2, 1.5, b"\xff", None, "forbidden"])


class Database:
    """A connection, and a second one that sees only what is committed."""

    def __init__(self, path, journal_mode, options):
        self.observer = sqlite3.connect(path, timeout=0, isolation_level=None)
        self.observer.execute(f"pragma journal_mode = {journal_mode}")
        self.observer.execute(
            "create table board (key primary key, value check (value is not 'forbidden'))"
        )
        self.connection = sqlite3.connect(path, timeout=0, **options)
        for each in (self.observer, self.connection):
            each.execute("pragma synchronous = off")


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except (sqlite3.Error, KeyError) as error:
        return type(error)


def rows(connection):
    return connection.execute("select * from board order by key").fetchall()


class AgainstPlainStatements(RuleBasedStateMachine):
    @initialize(
        commit=st.booleans(),
        journal_mode=st.sampled_from(["delete", "wal"]),
        isolation_level=st.sampled_from(["DEFERRED", None]),
    )
    def connect(self, commit, journal_mode, isolation_level):
        self.folder = tempfile.TemporaryDirectory()
        self.traced, self.bare = self.both = [
            Database(
                Path(self.folder.name, name), journal_mode, {"isolation_level": isolation_level}
            )
            for name in ("traced", "bare")
        ]
        self.commit = commit
        self.state = hoptrace.State.sqlite(self.traced.connection, "board", commit=commit)

    def teardown(self):
        for database in getattr(self, "both", ()):
            database.connection.close()
            database.observer.close()

    def write_bare(self, statement, *parameters):
        """A write that is outside a transaction either takes effect or leaves none open."""
        connection = self.bare.connection
        is_own = not connection.in_transaction
        try:
            connection.execute(statement, parameters)
            if is_own and self.commit:
                connection.commit()
        except sqlite3.Error:
            if is_own:
                connection.rollback()
            raise

    def read_bare(self, key):
        return dict(rows(self.bare.connection))[key]

    @rule(key=KEYS, value=VALUES)
    def write(self, key, value):
        expected = outcome(self.write_bare, "replace into board values (?, ?)", key, value)
        actual = outcome(act, "a", lambda: self.state.__setitem__(key, value))
        # If a write is both invalid and blocked, either error may come first.
        assert actual == expected or (value == "forbidden" and actual and expected)

    @rule(key=KEYS)
    def delete(self, key):
        def delete_bare():
            self.read_bare(key)
            self.write_bare("delete from board where key = ?", key)

        assert outcome(self.state.__delitem__, key) == outcome(delete_bare)

    @rule(key=KEYS)
    def read(self, key):
        assert outcome(self.state.__getitem__, key) == outcome(self.read_bare, key)

    @rule(
        who=st.sampled_from(["connection", "observer"]),
        statement=st.sampled_from(
            [
                *("begin", "commit", "rollback", "savepoint own", "rollback to own"),
                *("select * from board", "replace into board values ('a', 'plain')"),
            ]
        ),
    )
    def plain_statement(self, who, statement):
        traced, bare = (
            outcome(lambda c: c.execute(statement).fetchall(), getattr(each, who))
            for each in self.both
        )
        assert traced == bare or sorted(traced, key=str) == sorted(bare, key=str)

    @invariant()
    def both_hold_the_same(self):
        traced, bare = (
            [(c.in_transaction, outcome(rows, c)) for c in (each.connection, each.observer)]
            for each in self.both
        )
        assert traced == bare


def test_it_behaves_as_plain_statements_do(traced):
    run_state_machine_as_test(
        AgainstPlainStatements, settings=settings(max_examples=60, stateful_step_count=30)
    )


@pytest.fixture
def connect(tmp_path):
    connections = []
    yield lambda: connections.append(sqlite3.connect(tmp_path / "db", timeout=0)) or connections[-1]
    for connection in connections:
        connection.close()


def test_writes_after_a_busy_commit_are_committed(traced, connect):
    with closing(connect()) as connection:
        board = hoptrace.State.sqlite(connection, "board")
        reader = connect()
        reader.executescript("begin; select * from board")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            board["blocked"] = 1
        reader.rollback()
        board["later"] = 2
    assert rows(reader) == [("later", 2)]


@pytest.mark.parametrize(("commit", "left"), [(True, 1), (False, 0)])
def test_a_rollback_treats_the_first_write_as_any_other(traced, connect, commit, left):
    connection = connect()
    board = hoptrace.State.sqlite(connection, "board", commit=commit)
    for key in ("first", "second"):
        board[key] = 1
        connection.rollback()
        assert [name for name, _ in rows(connection)].count(key) == left


def test_a_plain_update_makes_set_if_unchanged_fail(traced, connect):
    connection = connect()
    board = hoptrace.State.sqlite(connection, "board")
    with hoptrace.agent("a"):
        board["key"] = "mine"
        connection.execute("update board set value = 'theirs'")
        assert not board.set_if_unchanged("key", "lost")
        assert (board["key"], board.set_if_unchanged("key", "kept")) == ("theirs", True)


def test_a_read_only_database_can_be_read(traced, connect, tmp_path):
    connect().executescript("create table board (key, value); insert into board values ('a', 1)")
    with closing(sqlite3.connect(f"file:{tmp_path / 'db'}?mode=ro", uri=True)) as connection:
        assert dict(hoptrace.State.sqlite(connection, "board")) == {"a": 1}


@pytest.mark.parametrize("begin", ["never", "before the state", "after the state"])
def test_a_failed_write_leaves_the_callers_cursor_open(traced, connect, begin):
    connection = connect()
    connection.executescript(
        "create table board (key primary key, value check (value < 5)); create table jobs (k, v);"
        "insert into jobs values ('a', 9), ('b', 1), ('c', 9), ('d', 2), ('e', 3)"
    )
    if begin == "before the state":
        connection.execute("begin")
    board = hoptrace.State.sqlite(connection, "board")
    if begin == "after the state":
        connection.execute("begin")
    for key, value in connection.execute("select * from jobs"):
        outcome(board.__setitem__, key, value)
    assert rows(connection) == [("b", 1), ("d", 2), ("e", 3)]


def test_the_callers_rollback_of_a_first_write_leaves_its_cursor_open(traced, connect):
    connection = connect()
    connection.executescript("create table jobs (k); insert into jobs values (1), (2), (3)")
    board, seen = hoptrace.State.sqlite(connection, "board", commit=False), []
    for (key,) in connection.execute("select * from jobs"):
        connection.execute("begin")
        board[key] = 1
        connection.rollback()
        seen.append(key)
    assert (seen, rows(connection)) == ([1, 2, 3], [])
