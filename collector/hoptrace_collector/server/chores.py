"""What a collector does between requests."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hoptrace_analysis.errors import HoptraceError

_log = logging.getLogger("hoptrace")
_AFTER_A_FAILURE_S = 1.0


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
