"""Reaches a store: through its collector if one is running, else by opening the file briefly.

DuckDB lets one process write a file, so the store has a lock. A collector holds it as long as it
runs, and leaves its address beside it. Anyone else holds it for one call, and the rest wait.
"""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
from filelock import FileLock, Timeout

from hoptrace import _spool
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.spans import Span
from hoptrace_collector.remote import Remote

_log = logging.getLogger("hoptrace")
_LOCK = "hoptrace.lock"
_ADDRESS = "hoptrace.address"
_POLL_S = 0.05
_PATIENCE_S = 5.0


class Session(Protocol):
    def add(self, spans: list[Span]) -> None: ...
    def catch_up(self) -> None: ...
    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table: ...


@contextmanager
def session(target: str | Path, create: bool = False) -> Iterator[Session]:
    """`target` is a collector's URL, or a store's folder. Merely reading one does not make it."""
    if isinstance(target, str):
        yield Remote(target)
        return
    if target.exists() and not target.is_dir():
        raise HoptraceError(f"{target} is a file, and a store is a folder; give --store a folder")
    # Imported here, so that going through a collector does not pay for DuckDB.
    from hoptrace_collector.store.database import FILE, Store

    if not create and not (target / "spool").is_dir() and not (target / FILE).exists():
        with closing(Store(None)) as empty:
            yield empty
        return
    with own(target) as collector:
        if collector is not None:
            yield collector
        else:
            with closing(Store(target)) as store:
                yield store


@contextmanager
def own(folder: Path) -> Iterator[Remote | None]:
    """Hold the store's lock and yield None or, if a collector has it, yield that collector."""
    lock = FileLock(folder / _LOCK)
    try:
        _spool.prepare(folder)
        collector = _wait_for(lock, folder)
    except OSError as error:
        raise HoptraceError(
            f"cannot use {folder} as a store ({error.strerror}); give --store a writable folder"
        ) from None
    if collector is not None:
        yield collector
        return
    try:
        (folder / _ADDRESS).unlink(missing_ok=True)  # Left by a collector that was killed.
        yield None
    finally:
        (folder / _ADDRESS).unlink(missing_ok=True)
        lock.release()


def advertise(folder: Path, url: str, instance: str) -> None:
    draft = folder / f"{_ADDRESS}.draft"
    draft.write_text(json.dumps({"url": url, "instance": instance}))
    draft.replace(folder / _ADDRESS)


def _wait_for(lock: FileLock, folder: Path) -> Remote | None:
    complain_at: float | None = time.monotonic() + _PATIENCE_S
    while True:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if collector := _advertised(folder):
                return collector
        else:
            return None
        if complain_at is not None and time.monotonic() > complain_at:
            _log.warning("waiting for another hoptrace process to finish with %s", folder)
            complain_at = None
        time.sleep(_POLL_S)


def _advertised(folder: Path) -> Remote | None:
    try:
        address = json.loads((folder / _ADDRESS).read_text())
        collector = Remote(address["url"])
        # Another store's collector may have taken the port since.
        return collector if collector.instance() == address["instance"] else None
    except (OSError, ValueError, KeyError, HoptraceError):
        return None
