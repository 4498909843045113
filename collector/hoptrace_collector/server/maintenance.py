"""The collector's background tasks."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.file import StoppingError

_log = logging.getLogger("hoptrace")
_RETRY_S = 1.0
_POLL_S = 0.05
# A pass takes tens of milliseconds however few spans it has, so wait until this much time has
# passed or this many spans have arrived.
_BATCH_INTERVAL_S = 1.0
_BATCH_SPANS = 6144
_THROTTLE_PERIOD_S = 60.0  # The most unused time that is saved up, and the longest wait.
_BUSY_PAUSE = 4  # While spans arrive, a fifth of the time goes to outdated runs.


class Throttle:
    """Keeps some work to a share of the time. It allows a burst, so that rare work never waits."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._free_at = -math.inf

    @property
    def wait_s(self) -> float:
        return max(self._free_at - time.monotonic(), 0.0)

    @contextmanager
    def working(self) -> Iterator[None]:
        started_at = time.monotonic()
        yield
        seconds = (time.monotonic() - started_at) / self._share
        free_at = max(self._free_at, started_at - _THROTTLE_PERIOD_S) + seconds
        self._free_at = min(free_at, time.monotonic() + _THROTTLE_PERIOD_S)


class CatchUpTask:
    """Keeps ingesting the spool and deriving facts, so that queries have little to wait for."""

    def __init__(self, store: Store, metrics: IngestMetrics) -> None:
        self._store = store
        self._metrics = metrics
        self._due_at = 0.0

    def __call__(self) -> float:
        self._store.flush_if_due()
        if self._store.backlog < _BATCH_SPANS and time.monotonic() < self._due_at:
            return _POLL_S
        self._store.retry_writing()
        self._metrics.save_incidents()
        self._store.catch_up()
        self._due_at = time.monotonic() + _BATCH_INTERVAL_S
        return 0


class RefreshTask:
    """Attributes outdated runs again, in the time that new spans leave free."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __call__(self) -> float:
        started_at = time.monotonic()
        if (cause := self._store.refresh()) is None:
            return _BATCH_INTERVAL_S
        if cause == "growth" or self._store.backlog:
            return (time.monotonic() - started_at) * _BUSY_PAUSE
        return _POLL_S


@contextmanager
def run_repeatedly(
    name: str, task: Callable[[], float], interrupt: Callable[[], None]
) -> Iterator[None]:
    """Run `task` repeatedly in a thread for the length of the block.

    `task` returns the seconds until it is next due. A failure is logged once, and the task is
    retried. `interrupt` is called at the end, to make a running task finish early.
    """
    stopping = threading.Event()

    def repeat() -> None:
        last_error, wait_s = None, 0.0
        while not stopping.wait(wait_s):
            try:
                wait_s = task()
            except StoppingError:
                return
            except Exception as error:
                wait_s = _RETRY_S
                if str(error) != last_error and not stopping.is_set():
                    last_error = str(error)
                    _log.error("%s", error, exc_info=not isinstance(error, HoptraceError))
            else:
                if last_error:
                    _log.warning("%s works again", name)
                last_error = None

    thread = threading.Thread(target=repeat, name=name)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        interrupt()
        thread.join()
