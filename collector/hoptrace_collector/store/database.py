"""An open store. Whoever makes one must hold the store's lock."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.spans import Span
from hoptrace_collector.store import rows, schema
from hoptrace_collector.store.derive import derive
from hoptrace_collector.store.intake import Intake
from hoptrace_collector.store.own_prices import OwnPrices

FILE = "hoptrace.duckdb"
_SPANS_PER_PASS = 16_384
# With the default size, a checkpoint merges small groups and stalls writers for seconds.
_ROW_GROUP_SIZE = 8192
_PROGRESS = """
select derived_seq, greatest(derived_seq, (select max(seq) from internal.spans))
from internal.progress
"""


class StoreError(HoptraceError):
    """The store cannot be read or written just now."""


class Store:
    """Safe to share between threads. With no folder, it is an empty store in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._location = str(folder or "the store")
        self._writing = threading.Lock()
        self._deriving = threading.Lock()
        self._intake = Intake(folder / "spool", self.add) if folder else None
        self._prices = OwnPrices(folder)
        # Facts that stop short of this span are being repriced, and are not to be read.
        self._repricing_through = 0
        self._db = duckdb.connect(config={"autoinstall_known_extensions": False})
        try:
            self._attach(folder)
            with self._transaction("open") as db:
                schema.prepare(db, self._location)
                [(self._derived_seq, self._last_seq)] = db.sql(_PROGRESS).fetchall()
                self._priced_with = schema.own_prices_version(db)
        except BaseException:
            self._db.close()
            raise

    def _attach(self, folder: Path | None) -> None:
        path = str(folder / FILE) if folder else ":memory:"
        try:
            self._db.execute(
                f"attach {_literal(path)} as store (type duckdb, row_group_size {_ROW_GROUP_SIZE});"
                f"set temp_directory = {_literal(f'{path}.tmp' if folder else '')};"
                "set global TimeZone = 'UTC';"
                "set enable_external_access = false;"
                "set lock_configuration = true"
            )
        except duckdb.Error as error:
            remedy = (
                "close the program that has it open" if "lock" in str(error) else "check the path"
            )
            raise StoreError(f"cannot open {path}: {_one_line(error)}; {remedy}") from None

    def close(self) -> None:
        with self._deriving, self._writing:
            self._db.close()

    def add(self, spans: list[Span]) -> None:
        """Returns once the spans are on disk. Sending one again does no harm."""
        if not spans:
            return
        table = rows.to_table(spans)
        with self._writing:
            first = self._last_seq + 1
            table = table.add_column(0, "seq", pa.arange(first, first + len(spans)))
            try:
                with self._transaction("write to") as db, rows.registered(db, "fresh", table):
                    db.execute("insert into internal.spans from fresh")
            finally:
                # Also after an error, since a commit can be durable and yet fail.
                self._last_seq += len(spans)

    def catch_up(self) -> None:
        """Take in the spool, and derive the facts of every span added so far.

        A mistake in prices.toml is a `PricesError`: the spans are stored, and their facts wait.
        """
        with self._deriving:
            if self._intake is not None:
                self._intake.take()
            self._follow_prices()
            target = self._last_seq
            while self._derived_seq < target:
                through = self._derived_seq + _SPANS_PER_PASS
                if through + _SPANS_PER_PASS // 2 > target:  # A run may be attributed in each pass.
                    through = target
                with self._transaction("write to") as db:
                    derive(db, self._derived_seq, through, self._prices.book())
                self._derived_seq = through

    def _follow_prices(self) -> None:
        self._prices.refresh()
        if self._prices.version != self._priced_with:
            self._prices.book()  # A mistake is to be found before any fact is dropped.
            self._repricing_through = max(self._repricing_through, self._derived_seq)
            with self._transaction("write to") as db:
                schema.start_facts_afresh(db, self._prices.version)
            self._priced_with, self._derived_seq = self._prices.version, 0

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        """Run one statement that only reads."""
        with self._db.cursor() as db:
            try:
                db.execute("use store; begin transaction read only")
                while self._is_being_repriced(db):
                    db.rollback()
                    self.catch_up()
                    db.execute("begin transaction read only")
                statements = db.extract_statements(sql)
                if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                    raise HoptraceError("the store takes one SELECT at a time, and is read-only")
                return db.sql(sql, params=dict(parameters)).to_arrow_table()
            except duckdb.Error as error:
                raise HoptraceError(f"the query failed: {_one_line(error)}") from None

    def _is_being_repriced(self, db: duckdb.DuckDBPyConnection) -> bool:
        # Read first: it fixes the transaction's view, which a later repricing cannot then change.
        [(derived_seq,)] = db.sql("select derived_seq from internal.progress").fetchall()
        return bool(derived_seq < self._repricing_through)

    @contextmanager
    def _transaction(self, doing: str) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with self._db.cursor() as db:
                db.execute("use store; begin")
                yield db
                db.commit()
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            raise StoreError(
                f"cannot {doing} {self._location}: {_one_line(error)}; check its disk"
            ) from None


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _one_line(error: Exception) -> str:
    """DuckDB's message, without the picture of the query that follows it."""
    return " ".join(str(error).split("\n\nLINE")[0].split())
