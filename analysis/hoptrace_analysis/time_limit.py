"""Interrupts an analysis that has run for far too long, by raising `TimeoutError` in its thread.

A signal would reach only the main thread. This reaches any, but only between two steps of Python
code, and so not within one regular expression.
"""

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

BASE_S = 30.0
_PER_SPAN_S = 0.005  # About a hundred times what a span takes.
_POLL_S = 0.5
_deadlines: dict[int, float] = {}  # By thread.


@contextmanager
def time_limit(spans: int) -> Iterator[None]:
    _start_watchdog()
    thread = threading.get_ident()
    _deadlines[thread] = time.monotonic() + BASE_S + spans * _PER_SPAN_S
    try:
        yield
    finally:
        _deadlines.pop(thread, None)


@cache
def _start_watchdog() -> None:
    threading.Thread(target=_watch, name="time limit", daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(_POLL_S)
        for thread, deadline in _deadlines.copy().items():
            if time.monotonic() > deadline and _deadlines.pop(thread, None) == deadline:
                raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in(ctypes.c_ulong(thread), ctypes.py_object(TimeoutError))
