"""Saves the last spans however the process ends, short of SIGKILL."""

import atexit
import os
import signal
import threading
from collections.abc import Callable
from typing import NoReturn

from hoptrace import _settings

_is_sigterm_checked = False


def install(save: Callable[[], None]) -> None:
    """Call `save` at a normal exit, on SIGTERM and at `os._exit`."""
    atexit.register(save)
    install_sigterm_handler(save)
    original_exit = os._exit

    # A forked child, such as a multiprocessing worker, ends with `os._exit`, which skips `atexit`.
    def exit_after_saving(status: int) -> NoReturn:
        try:
            save()
        finally:
            original_exit(status)

    os._exit = exit_after_saving


def install_sigterm_handler(save: Callable[[], None]) -> None:
    """Call `save` on SIGTERM. Only the first call from the main thread has any effect.

    If the program has its own handler, that is left in place: the program then exits normally.
    """
    global _is_sigterm_checked
    if _is_sigterm_checked or threading.current_thread() is not threading.main_thread():
        return
    _is_sigterm_checked = True
    if _settings.is_disabled() or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        return

    def on_sigterm(signal_number: int, frame: object) -> None:
        # A handler installed later may chain to this one. It then decides when the process ends.
        if signal.getsignal(signal_number) is on_sigterm:
            signal.signal(signal_number, signal.SIG_DFL)
            save()
            signal.raise_signal(signal_number)

    signal.signal(signal.SIGTERM, on_sigterm)
