"""Decides what work the facts need next: new settings, new spans, or outdated runs."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from duckdb import DuckDBPyConnection, OutOfMemoryException

from hoptrace._pricing import price_file
from hoptrace._pricing.custom_prices import CustomPrices
from hoptrace._pricing.toml_file import SettingsError
from hoptrace_analysis.attribution.settings import FILES, FINDINGS, PRICES, Settings, SettingsFile
from hoptrace_collector.progress import progress_bar
from hoptrace_collector.store import schema
from hoptrace_collector.store.derive import outdated, repricing, workers
from hoptrace_collector.store.derive.deriver import Deriver
from hoptrace_collector.store.derive.trace_index import StoredTrace, TraceIndex
from hoptrace_collector.store.file import DatabaseFile, StoppingError
from hoptrace_collector.store.settings_files import WatchedFile

T = TypeVar("T")

_log = logging.getLogger("hoptrace")
_WARN_BACKLOG_SPANS = 300_000
_LONG_SPANS = 50_000
_LONG_RUNS = 3000
_WAIT_S = 0.02
_COPY_PASS_SPANS = 4096
# While calls are being repriced, the stored version of the prices is this and the new version.
_REPRICING = "repricing to "


class Scheduler:
    """It is thread-safe. Whoever holds `lock` is the only one who changes the facts."""

    def __init__(
        self, folder: Path | None, file: DatabaseFile, last_seq: Callable[[], int]
    ) -> None:
        self.lock = threading.Lock()
        self.deriver = Deriver(file.cursor)
        self.is_closing = self._has_warned = False
        self._file, self._last_seq = file, last_seq
        self._files_lock = threading.Lock()
        self._readable_seq = self._derived_seq = 0
        self._edits = 0  # Counts removals and new settings, which spoil work done unlocked.
        self._read_progress()
        with file.cursor("read") as db:
            prices, findings = (schema.settings_text(db, file) for file in (PRICES, FINDINGS))
        self._prices_file = WatchedFile(PRICES, folder, prices, price_file.version(prices))
        self._findings_file = WatchedFile(FINDINGS, folder, findings, self._findings_version)

    @property
    def backlog(self) -> int:
        return self._last_seq() - self._derived_seq

    @contextmanager
    def replacing_file(self) -> Iterator[None]:
        """Use this, with the lock, to swap in a copy of the file. Its facts may be older."""
        self._readable_seq = self._derived_seq
        self.deriver.forget_next_pass()
        self._edits += 1
        try:
            yield
        finally:
            self._read_progress()

    def attribute_copy(self, copy: DuckDBPyConnection, through_seq: int, deadline: float) -> None:
        """Attribute the new spans in a copy of the file, so that no report waits after the swap.

        Whatever this leaves undone is attributed then.
        """

        @contextmanager
        def cursor() -> Iterator[DuckDBPyConnection]:
            with closing(copy.cursor()) as db:
                db.execute("use store")
                yield db

        if schema.custom_prices_version(copy).startswith(_REPRICING):
            return
        deriver, seq = Deriver(cursor), schema.derived_seq(copy)
        prices, findings_off = _stored(copy, PRICES), _stored(copy, FINDINGS)
        if prices is None or findings_off is None:
            return
        settings = Settings(prices, findings_off)
        with suppress(OutOfMemoryException):
            while seq < through_seq and time.monotonic() < deadline and not self.is_closing:
                # Small passes start no more workers, and take little memory.
                seq = deriver.advance(partial(min, seq + _COPY_PASS_SPANS, through_seq), settings)

    def _read_progress(self) -> None:
        with self._file.cursor("read") as db:
            self._derived_seq, self._prices_version, self._has_old_settings = schema.progress(db)
            self._findings_version = schema.findings_version(db)
            self._errors = {file.name: schema.settings_error(db, file) for file in FILES}

    def is_readable(self, db: DuckDBPyConnection) -> bool:
        """Whether the facts that a transaction sees have the same settings, and lack nothing."""
        progress = schema.progress(db)
        is_changing = progress.prices_version.startswith(_REPRICING) or progress.has_old_settings
        return not is_changing and progress.derived_seq >= self._readable_seq

    def catch_up(self) -> None:
        """Apply the current settings, and derive the facts of every span added so far.

        If a file is invalid, its last valid text applies, and the store records the mistake.
        """
        for file in (self._prices_file, self._findings_file):
            with self._files_lock:
                file.refresh()
            if file.error != self._errors[file.kind.name]:
                with self.lock, self._file.transaction() as db:
                    error = file.error
                    schema.set_settings_error(db, file.kind, error)
                    self._errors[file.kind.name] = error
        first_seq, target_seq = self._derived_seq, self._last_seq()
        if self.backlog > _WARN_BACKLOG_SPANS and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "attributing %s spans; reports wait until that is done", f"{self.backlog:,}"
            )
        self._work_while(self._has_new_settings, self._apply_settings)
        with progress_bar(
            "attributing", target_seq - first_seq, self.backlog > _LONG_SPANS
        ) as show:

            def advance() -> None:
                self._derived_seq = self.deriver.advance(self._last_seq, self._apply_settings())
                show(self._derived_seq - first_seq)

            self._work_while(lambda: self._derived_seq < target_seq, advance)

    @contextmanager
    def paused(self) -> Iterator[Settings]:
        """Catch up, pause attribution, and yield the settings that the facts were derived with."""
        self.catch_up()
        with self.lock:
            settings = self._apply_settings()
            self._edits += 1
            yield settings

    def refresh_for(self, seconds: float) -> None:
        """Attribute outdated runs again, until none is due or the time is up."""
        with self.lock:
            self._refresh_until(
                time.monotonic() + seconds, self._apply_settings, only_settings=False
            )

    def refresh_one_batch(self) -> str | None:
        """Attribute some outdated runs again, without holding up reports. Return their cause."""
        with self.lock:
            with self._file.cursor() as db:
                traces, fits, cause = outdated.next_batch(self._index(db), only_settings=False)
            if not traces or self._has_new_settings():
                return None
            settings, edits = self._apply_settings(), self._edits
            if fits or len(traces) > 1:
                self._refresh(traces, settings)
                return cause
        with self._file.cursor("read") as db:
            rows = pa.concat_tables(self._index(db).load_rows(traces))
        result = workers.attribute_apart(rows, settings, lambda: self.is_closing)
        with self.lock:
            if not self.is_closing and edits == self._edits:
                with self._file.cursor() as db:
                    self.deriver.replace(self._index(db), traces[0], result, settings)
        return cause

    def _work_while(self, is_needed: Callable[[], bool], work: Callable[[], object]) -> None:
        # Under load another thread always holds the lock, and may do the work itself.
        while is_needed():
            self._check_open()
            if self.lock.acquire(timeout=_WAIT_S):
                try:
                    if is_needed():
                        work()
                finally:
                    self.lock.release()

    def _check_open(self) -> None:
        if self.is_closing:
            raise StoppingError("the collector is stopping; try again")

    def _index(self, db: DuckDBPyConnection) -> TraceIndex:
        return self.deriver.index(db, self._derived_seq)

    def _has_new_settings(self) -> bool:
        return (
            self._prices_file.version != self._prices_version
            or self._findings_file.version != self._findings_version
            or self._has_old_settings
        )

    def _apply_settings(self) -> Settings:
        """Give all the facts the current settings, and return those. Needs the lock."""
        with self._files_lock:
            settings = Settings(self._prices_file.parse(), self._findings_file.parse())
            prices_version, prices_text = self._prices_file.version, self._prices_file.text
            findings_version, findings_text = self._findings_file.version, self._findings_file.text
        if findings_version != self._findings_version:
            self._edits += 1
            with self._file.transaction() as db:
                outdated.mark_for_findings(db, _stored(db, FINDINGS), settings.findings_off)
                schema.set_findings_file(db, findings_version, findings_text)
            self._has_old_settings, self._findings_version = True, findings_version
        if prices_version != self._prices_version:
            self._edits += 1
            self._prices_version = _REPRICING
            with self._file.cursor() as db:
                self._reprice_calls(db, settings.prices, prices_version)
                schema.set_custom_prices(db.begin(), prices_version, prices_text)
                db.commit()
            self._has_old_settings, self._prices_version = True, prices_version
        if self._has_old_settings:
            self._refresh_until(math.inf, lambda: settings, only_settings=True)
            self._has_old_settings = False
        return settings

    def _reprice_calls(self, db: DuckDBPyConnection, prices: CustomPrices, version: str) -> None:
        old, old_text, marker = None, schema.settings_text(db, PRICES), _REPRICING + version
        stored = schema.custom_prices_version(db)
        if stored.startswith(_REPRICING) and stored != marker:
            marker = _REPRICING + "several"  # An unfinished repricing left some calls at others.
        else:
            old = _stored(db, PRICES)
        schema.set_custom_prices(db, marker, old_text)
        with progress_bar("repricing", 1, self._derived_seq > _LONG_SPANS) as show:
            for done in repricing.reprice(db, old, prices):
                self._check_open()
                show(done)

    def _refresh_until(
        self, deadline: float, settings: Callable[[], Settings], only_settings: bool
    ) -> None:
        with self._file.cursor("read") as db:
            left = total = outdated.count(self._index(db))
        with progress_bar("attributing again", total, total > _LONG_RUNS) as show:
            while left and time.monotonic() < deadline:
                self._check_open()
                with self._file.cursor("read") as db:
                    traces = outdated.next_batch(self._index(db), only_settings).traces
                if not traces:
                    return
                if total > _LONG_RUNS:
                    self.deriver.workers.start()
                self._refresh(traces, settings())
                show(total - (left := left - len({trace.run_id for trace in traces})))

    def _refresh(self, traces: list[StoredTrace], settings: Settings) -> None:
        with self._file.cursor() as db:
            self.deriver.refresh(self._index(db), traces, settings)


def _stored(db: DuckDBPyConnection, file: SettingsFile[T]) -> T | None:
    """Return the settings of the facts, or None if they name a model or a kind that is gone."""
    try:
        return file.read(schema.settings_text(db, file), file.name)
    except SettingsError:
        return None
