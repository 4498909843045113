"""The lock that lets only one process at a time open a store.

DuckDB allows a file only one writing process. A collector holds the lock for as long as it runs,
and publishes its address in the store's folder so that others can go through it. Any other process
holds the lock for a single call, while the rest wait.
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
from hoptrace_collector.client.remote import RemoteSession

_log = logging.getLogger("hoptrace")
_LOCK_FILE = "hoptrace.lock"
_ADDRESS_FILE = "hoptrace.address"
_POLL_S = 0.05
_WARN_AFTER_S = 5.0


@contextmanager
def acquire(folder: Path) -> Iterator[RemoteSession | None]:
    """Hold the store's lock and yield None or, if a collector holds it, yield a session on that."""
    lock = FileLock(folder / _LOCK_FILE)
    try:
        spool.prepare(folder)
        collector = _wait_for_lock(lock, folder)
    except OSError as error:
        raise HoptraceError(
            f"cannot use {folder} as a store ({error.strerror}); give --store a writable folder"
        ) from None
    if collector is not None:
        yield collector
        return
    try:
        (folder / _ADDRESS_FILE).unlink(missing_ok=True)  # A killed collector leaves this.
        yield None
    finally:
        (folder / _ADDRESS_FILE).unlink(missing_ok=True)
        lock.release()


def publish_address(folder: Path, url: str, instance: str, token: str) -> None:
    """Write the collector's address and token to a file that only this user can read."""
    temporary = folder / f"{_ADDRESS_FILE}.draft"
    try:
        temporary.unlink(missing_ok=True)
        temporary.touch(0o600)
        temporary.write_text(json.dumps({"url": url, "instance": instance, "token": token}))
        temporary.replace(folder / _ADDRESS_FILE)
    except OSError as error:
        raise HoptraceError(
            f"cannot write {temporary} ({error.strerror}); check its disk"
        ) from None


def _wait_for_lock(lock: FileLock, folder: Path) -> RemoteSession | None:
    """Wait until the lock is acquired (None), or until the collector that holds it answers."""
    warn_at: float | None = time.monotonic() + _WARN_AFTER_S
    while True:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if collector := _find_collector(folder):
                return collector
        else:
            return None
        if warn_at is not None and time.monotonic() > warn_at:
            _log.warning("waiting for another hoptrace process to finish with %s", folder)
            warn_at = None
        time.sleep(_POLL_S)


def _find_collector(folder: Path) -> RemoteSession | None:
    """Return a session on the collector that the address file names, if it is still running."""
    try:
        address = json.loads((folder / _ADDRESS_FILE).read_text())
        collector = RemoteSession(address["url"], address["token"])
        # Another store's collector may have taken the port since the file was written.
        return collector if collector.instance() == address["instance"] else None
    except PermissionError:
        raise HoptraceError(
            f"another user's collector serves {folder}; give --store its URL"
        ) from None
    except (OSError, ValueError, KeyError, HoptraceError):
        return None
