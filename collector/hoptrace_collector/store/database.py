"""`Store`, an open store. The caller must hold the store's lock before creating one."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from hoptrace._pricing.custom_prices import CustomPrices
from hoptrace_analysis.model.span import Span
from hoptrace_collector.progress import progress_bar
from hoptrace_collector.store import queries, schema
from hoptrace_collector.store.custom_prices import CustomPricesFile
from hoptrace_collector.store.derive.deriver import Deriver
from hoptrace_collector.store.file import DATABASE_FILE, DatabaseFile, StoreError
from hoptrace_collector.store.retention.removal import RemovalRequest, RemovalResult
from hoptrace_collector.store.retention.remover import Remover
from hoptrace_collector.store.spool_reader import SpoolReader
from hoptrace_collector.store.writer import Writer

__all__ = ["DATABASE_FILE", "Store"]

_log = logging.getLogger("hoptrace")
_WARN_BACKLOG_SPANS = 300_000
_LONG_SPANS = 50_000
_STOPPING_MESSAGE = "the collector is stopping; try again"


class Store:
    """Stores spans, keeps their facts up to date, and answers queries.

    It is thread-safe. With no folder, it is an empty store in memory.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._removal_lock = threading.Lock()
        self._file = DatabaseFile(folder / DATABASE_FILE if folder else None)
        self._writer = Writer(self._file)
        self._deriver = Deriver(self._file)
        self._derive_lock = threading.Lock()
        # Guards the spool reader and the prices file.
        self._refresh_lock = threading.Lock()
        self._spool_reader = SpoolReader(folder / "spool", self.add) if folder else None
        # Until the facts reach this seq again they are being repriced, and must not be read.
        self._repricing_through = 0
        self._is_closing = self._has_warned = False
        with self._file.cursor("read") as db:
            self._derived_seq = schema.derived_seq(db)
            self._facts_prices_version = schema.custom_prices_version(db)
            text, self._prices_error = schema.custom_prices_text(db), schema.prices_error(db)
        self._prices_file = CustomPricesFile(folder, text, self._facts_prices_version)

    @property
    def backlog(self) -> int:
        """The number of spans that are waiting for attribution."""
        return int(self._writer.last_seq - self._derived_seq)

    def size(self) -> int:
        return self._file.size()

    def write_error(self) -> str | None:
        """Return why spans cannot be stored now, or None if they can."""
        try:
            self._file.check_in_place()
        except StoreError as error:
            return str(error)
        return self._writer.error

    def retry_writing(self) -> None:
        """After a failed write, try another, since no sender may come to show that it works."""
        if self._writer.error:
            with self._derive_lock, self._file.transaction() as db:
                schema.set_derived_seq(db, schema.derived_seq(db))
            self._writer.error = None

    def start_workers(self) -> None:
        """Start the attribution worker processes now, ahead of heavy load."""
        with self._derive_lock:
            self._deriver.workers.start()

    def stop_deriving(self) -> None:
        """Stop deriving facts after the current pass. It resumes when the store is next opened."""
        self._is_closing = True

    def close(self) -> None:
        self.stop_deriving()
        with self._derive_lock, self._writer.lock:
            self._deriver.workers.close()
            self._file.close()

    def add(self, spans: list[Span]) -> None:
        """Store spans, and return once they are on disk. Adding a span twice is harmless."""
        if spans:
            self._writer.append(spans)

    def catch_up(self) -> None:
        """Ingest the spool, and derive the facts of every span added so far.

        If prices.toml is invalid, the last valid prices apply, and the store records the mistake.
        """
        with self._refresh_lock:
            if self._spool_reader is not None:
                self._spool_reader.ingest()
            self._prices_file.refresh()
        if self._prices_file.error != self._prices_error:
            with self._derive_lock, self._file.transaction() as db:
                error = self._prices_file.error
                schema.set_prices_error(db, error)
                self._prices_error = error
        target_seq = self._writer.last_seq
        if self.backlog > _WARN_BACKLOG_SPANS and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "attributing %s spans; reports wait until that is done", f"{self.backlog:,}"
            )
        first_seq = self._derived_seq
        with progress_bar(
            "attributing", target_seq - first_seq, self.backlog > _LONG_SPANS
        ) as show:
            # Under load another thread always holds the lock, so keep checking whether that thread
            # has already derived enough.
            while (
                self._derived_seq < target_seq
                or self._prices_file.version != self._facts_prices_version
            ):
                if self._is_closing:
                    raise StoreError(_STOPPING_MESSAGE)
                if self._derive_lock.acquire(timeout=0.02):
                    try:
                        self._advance(target_seq)
                    finally:
                        self._derive_lock.release()
                show(self._derived_seq - first_seq)

    def _advance(self, target_seq: int) -> None:
        """Run one pass, first resetting the facts if the prices changed. Needs `_derive_lock`."""
        with self._refresh_lock:
            prices = self._prices_file.parse()
            version, text = self._prices_file.version, self._prices_file.text
        if version != self._facts_prices_version:
            self._repricing_through = max(self._repricing_through, self._derived_seq)
            self._derived_seq = 0
            with self._file.transaction() as db:
                schema.reset_facts(db, version, text)
            self._facts_prices_version = version
        if self._derived_seq < target_seq:
            self._derived_seq = self._deriver.advance(lambda: self._writer.last_seq, prices)

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        """Run one read-only SQL statement, waiting for any repricing to finish first."""
        while True:
            with self._file.cursor("read") as db:
                db.execute("begin transaction read only")
                # This first read pins the transaction's snapshot, so later repricing cannot affect
                # the query.
                if schema.derived_seq(db) >= self._repricing_through:
                    return queries.run(db, sql, parameters, is_store=True)
            self.catch_up()

    def remove(self, removal: RemovalRequest) -> RemovalResult:
        if self._folder is None:
            return RemovalResult()
        remover = Remover(
            self._folder, self._file, self._writer, self._deriver, self._attribution_paused
        )
        with self._removal_lock:
            bytes_before = self.size()
            result = remover.remove(removal)
        result.bytes_before, result.bytes_after = bytes_before, self.size()
        return result

    @contextmanager
    def _attribution_paused(self) -> Iterator[CustomPrices]:
        """Catch up, pause attribution, and yield the prices that the facts were derived with."""
        while True:
            if self._is_closing:
                raise StoreError(_STOPPING_MESSAGE)
            self.catch_up()
            with self._derive_lock:
                with self._refresh_lock:
                    prices, version = self._prices_file.parse(), self._prices_file.version
                if (
                    version == self._facts_prices_version
                    and self._derived_seq >= self._repricing_through
                ):
                    yield prices
                    return
