"""`Store`, an open store. The caller must hold the store's lock before creating one."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from hoptrace_analysis.model.span import Span
from hoptrace_collector.store import queries, schema
from hoptrace_collector.store.derive.scheduler import Scheduler
from hoptrace_collector.store.file import DATABASE_FILE, DatabaseFile, StoreError
from hoptrace_collector.store.journal import Journal
from hoptrace_collector.store.retention.removal import RemovalRequest, RemovalResult
from hoptrace_collector.store.retention.remover import Remover
from hoptrace_collector.store.spool_reader import SpoolReader
from hoptrace_collector.store.writer import Writer

__all__ = ["DATABASE_FILE", "Store"]

_REFRESH_S = 15.0


class Store:
    """Stores spans, keeps their facts up to date, and answers queries.

    It is thread-safe. With no folder, it is an empty store in memory. A collector calls `refresh`
    in the background. Without one, `catch_up` spends a limited time on outdated runs.
    """

    def __init__(self, folder: Path | None, has_collector: bool = False) -> None:
        self._folder, self._has_collector = folder, has_collector
        self._removal_lock, self._spool_lock = threading.Lock(), threading.Lock()
        self._file = DatabaseFile(folder / DATABASE_FILE if folder else None)
        self._writer = Writer(self._file)
        self._scheduler = Scheduler(folder, self._file, lambda: int(self._writer.last_seq))
        self._journal = Journal(folder, self._file, self._writer) if folder else None
        self._spool_reader = SpoolReader(folder / "spool", self.add) if folder else None

    @property
    def backlog(self) -> int:
        """The number of spans that are waiting for attribution."""
        return self._scheduler.backlog + (self._journal.span_count if self._journal else 0)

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
            with self._scheduler.lock, self._file.transaction() as db:
                schema.set_derived_seq(db, schema.derived_seq(db))
            self._writer.error = None

    def start_workers(self) -> None:
        """Start the attribution worker processes now, ahead of heavy load."""
        with self._scheduler.lock:
            self._scheduler.deriver.workers.start()

    def stop_deriving(self) -> None:
        """Stop deriving facts after the current pass. It resumes when the store is next opened."""
        self._scheduler.is_closing = True

    def close(self) -> None:
        self.stop_deriving()
        if self._journal:
            self._journal.close()
        with self._scheduler.lock, self._writer.lock:
            self._scheduler.deriver.workers.close()
            self._file.close()

    def add(self, spans: list[Span], request: bytes | None = None) -> None:
        """Store spans, and return once they are on disk. Adding a span twice is harmless.

        It is quicker if given the protobuf `request` that holds exactly these spans.
        """
        if spans and request and self._journal:
            self._journal.add(request, spans)
        elif spans:
            self._writer.append(spans)

    def flush_if_due(self) -> None:
        if self._journal and self._journal.is_due:
            self._journal.flush()

    def catch_up(self) -> None:
        """Ingest the spool, and derive the facts of every span added so far."""
        if self._journal is not None:
            self._journal.flush()
        if self._spool_reader is not None:
            with self._spool_lock:
                self._spool_reader.ingest()
        self._scheduler.catch_up()
        if not self._has_collector:
            self._scheduler.refresh_for(_REFRESH_S)

    def refresh(self) -> str | None:
        """Attribute some outdated runs again. Return why they were, or None if none is due."""
        return self._scheduler.refresh_one_batch()

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        """Run one read-only SQL statement, waiting for any repricing to finish first."""
        while True:
            with self._file.cursor("read") as db:
                db.execute("begin transaction read only")
                # This first read pins the transaction's snapshot, so later repricing cannot affect
                # the query.
                if self._scheduler.is_readable(db):
                    return queries.run(db, sql, parameters, is_store=True)
            self._scheduler.catch_up()

    def remove(self, removal: RemovalRequest) -> RemovalResult:
        if self._folder is None:
            return RemovalResult()
        with self._removal_lock:
            self.catch_up()
            bytes_before = self.size()
            result = Remover(self._folder, self._file, self._writer, self._scheduler).remove(
                removal
            )
        result.bytes_before, result.bytes_after = bytes_before, self.size()
        return result
