"""Makes requests durable in a plain file, so that the database can take them in bulk.

A commit to DuckDB takes several milliseconds however little it holds. The journal's files have the
spool's format, and any that a crash leaves are moved to the spool.
"""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from hoptrace._protocol import spool
from hoptrace_analysis.model.span import Span
from hoptrace_collector.store.file import ROW_GROUP_SIZE, DatabaseFile, StoreError
from hoptrace_collector.store.group_commit import GroupCommit
from hoptrace_collector.store.writer import Prepared, Writer, size_of

_PREFIX = "hoptrace.journal-"
# For a larger request, the commit is a small part of the cost.
_MAX_REQUEST_SPANS = 2048
# Larger requests come faster than the journal is flushed in the background, so their senders flush
# it, before it fills a row group. DuckDB would write that at once, and merge what is left later.
_SMALL_REQUEST_SPANS = 256
_DUE_BYTES = 8 * 2**20
_MAX_BYTES = 32 * 2**20  # Past this, a sender waits for the flush.


@dataclass(slots=True, eq=False)
class _File:
    path: Path
    stream: BinaryIO  # Each call to the system costs a wait for the GIL, so it stays open.
    size: int = 0  # On the disk or in memory, whichever is more.
    batches: list[Prepared] = field(default_factory=list)


class Journal:
    def __init__(self, folder: Path, file: DatabaseFile, writer: Writer) -> None:
        self._folder, self._database, self._writer = folder, file, writer
        self._appends = GroupCommit(self._write)
        self._flush_lock = threading.Lock()
        self._files: list[_File] = []  # Oldest first.
        self._open_file: _File | None = None
        self.span_count = 0
        for path in folder.glob(f"{_PREFIX}*"):
            name = f"{spool.LOCAL}-{path.name.removeprefix(_PREFIX)}-journal{spool.OPEN}"
            path.replace(spool.prepare(folder) / name)

    @property
    def is_due(self) -> bool:
        return self._size() >= _DUE_BYTES

    def add(self, request: bytes, spans: list[Span]) -> None:
        """Return once the spans of a protobuf request are on disk."""
        fills_row_group = self.span_count + len(spans) >= ROW_GROUP_SIZE
        is_due = len(spans) > _SMALL_REQUEST_SPANS and (fills_row_group or self.is_due)
        if is_due or self._size() >= _MAX_BYTES or self._writer.error:
            self.flush()
        if len(spans) <= _MAX_REQUEST_SPANS and not self._writer.error:
            # If the journal cannot be written, the database either takes them or gives the cause.
            with suppress(OSError):
                return self._appends.submit((request, self._writer.prepare(spans)))
        return self._writer.append(spans)

    def flush(self) -> None:
        """Move all that was added so far into the database. After an error, it can be repeated."""
        with self._flush_lock:
            with self._appends.lock:
                files, self._open_file = self._files[:], None
                for file in files:
                    with suppress(OSError):  # What it still buffers was never acknowledged.
                        file.stream.close()
            for file in files:
                if file.batches:
                    self._writer.append_prepared(file.batches)
                with self._appends.lock:
                    self._files.remove(file)
                    self.span_count -= sum(len(batch.spans) for batch in file.batches)
                with suppress(FileNotFoundError):
                    file.path.unlink()

    def close(self) -> None:
        with suppress(StoreError):  # Its files are then read when the store is next opened.
            self.flush()

    def _size(self) -> int:
        return sum(file.size for file in self._files[:])

    def _write(self, items: list[tuple[bytes, Prepared]]) -> None:
        self._database.check_in_place()
        # If the write fails, nothing may follow the half-written frame.
        file, self._open_file = self._open_file, None
        data = spool.encode_frames([request for request, _ in items])
        if file is None:
            path = self._folder / f"{_PREFIX}{time.time_ns()}"
            file, data = _File(path, path.open("ab")), spool.FILE_HEADER + data
            self._files.append(file)
        file.stream.write(data)
        file.stream.flush()
        os.fsync(file.stream.fileno())
        if not file.size and os.name == "posix":
            _sync_folder(self._folder)
        file.size += max(len(data), sum(size_of(batch) for _, batch in items))
        file.batches += (batch for _, batch in items)
        self.span_count += sum(len(batch.spans) for _, batch in items)
        self._open_file = file


def _sync_folder(folder: Path) -> None:
    """A new file survives a power cut only once its folder is synced too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
