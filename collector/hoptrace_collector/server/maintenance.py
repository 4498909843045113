"""What a collector does between requests."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.store.database import Store

_log = logging.getLogger("hoptrace")
_AFTER_A_FAILURE_S = 1.0
_LOOK_S = 0.05
# A pass costs some tens of milliseconds however few its spans, so spans are left to gather.
_GATHER_S = 1.0
_GATHER_SPANS = 6144


class Follower:
    """Keeps taking in the spool and deriving facts, so that queries find little left to do."""

    def __init__(self, store: Store, journal: IngestMetrics) -> None:
        self._store = store
        self._journal = journal
        self._due_at = 0.0

    def __call__(self) -> float:
        if self._store.backlog < _GATHER_SPANS and time.monotonic() < self._due_at:
            return _LOOK_S
        self._journal.save()
        self._store.catch_up()
        self._due_at = time.monotonic() + _GATHER_S
        return 0


@contextmanager
def repeating(
    name: str, chore: Callable[[], float], cut_short: Callable[[], None]
) -> Iterator[None]:
    """`chore` returns the seconds until it is next due. A failure is logged once, and retried."""
    stopping = threading.Event()

    def repeat() -> None:
        reported, wait_s = None, 0.0
        while not stopping.wait(wait_s):
            try:
                wait_s = chore()
            except Exception as error:
                wait_s = _AFTER_A_FAILURE_S
                if str(error) != reported and not stopping.is_set():
                    reported = str(error)
                    _log.error("%s", error, exc_info=not isinstance(error, HoptraceError))
            else:
                if reported:
                    _log.warning("%s works again", name)
                reported = None

    thread = threading.Thread(target=repeat, name=name)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        cut_short()
        thread.join()
