"""An open store. Whoever makes one must hold the store's lock."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from hoptrace_analysis.model.span import Span
from hoptrace_analysis.pricing.custom_prices import CustomPrices
from hoptrace_collector.store import queries, schema
from hoptrace_collector.store.custom_prices import OwnPrices
from hoptrace_collector.store.derive.deriver import Deriver
from hoptrace_collector.store.file import FILE, File, StoreError
from hoptrace_collector.store.retention.removal import Removal, Removed
from hoptrace_collector.store.retention.remover import Remover
from hoptrace_collector.store.spool_reader import Intake
from hoptrace_collector.store.writer import Writer

__all__ = ["FILE", "Store"]

_log = logging.getLogger("hoptrace")
_WORTH_A_WORD = 300_000
_STOPPING = "the collector is stopping; ask again"


class Store:
    """Safe to share between threads. With no folder, it is an empty store in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._removing = threading.Lock()
        self._file = File(folder / FILE if folder else None)
        self._writer = Writer(self._file)
        self._deriver = Deriver(self._file)
        self._deriving = threading.Lock()
        self._taking_in = threading.Lock()
        self._intake = Intake(folder / "spool", self.add) if folder else None
        self._prices = OwnPrices(folder)
        # Facts that stop short of this span are being repriced, and are not to be read.
        self._repricing_through = 0
        self._is_closing = self._has_warned = False
        with self._file.cursor("read") as db:
            self._derived_seq = schema.derived_seq(db)
            self._priced_with = schema.own_prices_version(db)

    @property
    def backlog(self) -> int:
        """How many spans await attribution."""
        return int(self._writer.last_seq - self._derived_seq)

    def size(self) -> int:
        return self._file.size()

    def expect_load(self) -> None:
        with self._deriving:
            self._deriver.workers.start()

    def stop_deriving(self) -> None:
        """After the pass in hand. The next to open the store does the rest."""
        self._is_closing = True

    def close(self) -> None:
        self.stop_deriving()
        with self._deriving, self._writer.lock:
            self._deriver.workers.close()
            self._file.close()

    def add(self, spans: list[Span]) -> None:
        """Returns once the spans are on disk. Sending one again does no harm."""
        if spans:
            self._writer.append(spans)

    def catch_up(self) -> None:
        """Take in the spool, and derive the facts of every span added so far.

        A mistake in prices.toml is a `PricesError`: the spans are stored, and their facts wait.
        """
        with self._taking_in:
            if self._intake is not None:
                self._intake.take()
            self._prices.refresh()
        target = self._writer.last_seq
        if self.backlog > _WORTH_A_WORD and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "attributing %s spans; reports wait until that is done", f"{self.backlog:,}"
            )
        # Under load the lock is always taken, so look often whether its holder has done enough.
        while self._derived_seq < target or self._prices.version != self._priced_with:
            if self._is_closing:
                raise StoreError(_STOPPING)
            if self._deriving.acquire(timeout=0.02):
                try:
                    self._advance(target)
                finally:
                    self._deriving.release()

    def _advance(self, target: int) -> None:
        with self._taking_in:
            book, version, text = self._prices.book(), self._prices.version, self._prices.text
        if version != self._priced_with:
            self._repricing_through = max(self._repricing_through, self._derived_seq)
            self._derived_seq = 0
            with self._file.transaction() as db:
                schema.start_facts_afresh(db, version, text)
            self._priced_with = version
        if self._derived_seq < target:
            self._derived_seq = self._deriver.advance(lambda: self._writer.last_seq, book)

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        """Run one statement that only reads."""
        while True:
            with self._file.cursor("read") as db:
                db.execute("begin transaction read only")
                # Read first: it fixes the transaction's view, which repricing cannot then change.
                if schema.derived_seq(db) >= self._repricing_through:
                    return queries.run(db, sql, parameters)
            self.catch_up()

    def remove(self, removal: Removal) -> Removed:
        if self._folder is None:
            return Removed()
        parts = self._folder, self._file, self._writer, self._deriver
        with self._removing:
            before = self.size()
            removed = Remover(*parts, self._settled).carry_out(removal)
        removed.bytes_before, removed.bytes_after = before, self.size()
        return removed

    @contextmanager
    def _settled(self) -> Iterator[CustomPrices]:
        while True:
            if self._is_closing:
                raise StoreError(_STOPPING)
            self.catch_up()
            with self._deriving:
                with self._taking_in:
                    book, version = self._prices.book(), self._prices.version
                if version == self._priced_with and self._derived_seq >= self._repricing_through:
                    yield book
                    return
