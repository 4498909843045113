"""Who has a store open.

DuckDB lets one process write a file, so the store has a lock. A collector holds it as long as it
runs, and leaves its address beside it. Anyone else holds it for one call, and the rest wait.
"""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hoptrace._protocol import spool
from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.client.remote import Remote

_log = logging.getLogger("hoptrace")
_LOCK = "hoptrace.lock"
_ADDRESS = "hoptrace.address"
_POLL_S = 0.05
_PATIENCE_S = 5.0


@contextmanager
def own(folder: Path) -> Iterator[Remote | None]:
    """Hold the store's lock and yield None or, if a collector has it, yield that collector."""
    lock = FileLock(folder / _LOCK)
    try:
        spool.prepare(folder)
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


def advertise(folder: Path, url: str, instance: str, token: str) -> None:
    draft = folder / f"{_ADDRESS}.draft"
    try:
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        draft.write_text(json.dumps({"url": url, "instance": instance, "token": token}))
        draft.replace(folder / _ADDRESS)
    except OSError as error:
        raise HoptraceError(f"cannot write {draft} ({error.strerror}); check its disk") from None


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
        collector = Remote(address["url"], address["token"])
        # Another store's collector may have taken the port since.
        return collector if collector.instance() == address["instance"] else None
    except PermissionError:
        raise HoptraceError(
            f"another user's collector serves {folder}; give --store its URL"
        ) from None
    except (OSError, ValueError, KeyError, HoptraceError):
        return None
