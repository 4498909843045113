"""Saves the last spans however the process ends, short of SIGKILL."""

import atexit
import os
import signal
import threading
from collections.abc import Callable
from typing import NoReturn

from hoptrace import _settings

_is_watching_sigterm = False


def watch(save: Callable[[], None]) -> None:
    atexit.register(save)
    watch_sigterm(save)
    exit_at_once = os._exit

    # A forked child, as of multiprocessing, ends by `os._exit`, which skips `atexit`.
    def exit_after_saving(status: int) -> NoReturn:
        try:
            save()
        finally:
            exit_at_once(status)

    os._exit = exit_after_saving


def watch_sigterm(save: Callable[[], None]) -> None:
    """A program with a handler of its own goes on to exit normally, and is left alone."""
    global _is_watching_sigterm
    if _is_watching_sigterm or threading.current_thread() is not threading.main_thread():
        return
    _is_watching_sigterm = True
    if _settings.is_disabled() or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        return

    def on_sigterm(number: int, frame: object) -> None:
        # A later handler may call the one that it replaced. The process is then its to end.
        if signal.getsignal(number) is on_sigterm:
            signal.signal(number, signal.SIG_DFL)
            save()
            signal.raise_signal(number)

    signal.signal(signal.SIGTERM, on_sigterm)
