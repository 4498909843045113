"""Saves the last spans however the process ends, short of SIGKILL."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hoptrace import _settings
from hoptrace._patching import set_patch

_sigterm_handler: Callable[[int, object], None] | None = None


def patch_os_exit(save: Callable[[], None]) -> None:
    """Call `save` at `os._exit`, if the settings allow it.

    A forked child, such as a multiprocessing worker, ends that way, and so skips `atexit`.
    """

    def exit_after_saving(original_exit: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        try:
            save()
        finally:
            original_exit(*args, **kwargs)

    set_patch(os, "_exit", exit_after_saving, _settings.current.patch_exit)


def handle_sigterm(save: Callable[[], None]) -> None:
    """Call `save` on SIGTERM, if the settings allow it. This works only from the main thread.

    If the program has its own handler, that is left in place: the program then exits normally.
    """
    global _sigterm_handler
    if threading.current_thread() is not threading.main_thread() or _settings.is_disabled():
        return

    def on_sigterm(signal_number: int, frame: object) -> None:
        # A handler installed later may chain to this one. It then decides when the process ends.
        if signal.getsignal(signal_number) is on_sigterm:
            signal.signal(signal_number, signal.SIG_DFL)
            save()
            signal.raise_signal(signal_number)

    current = signal.getsignal(signal.SIGTERM)
    with suppress(ValueError):  # Only the main interpreter may set a handler.
        if not _settings.current.patch_exit:
            if _sigterm_handler is not None and current is _sigterm_handler:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            _sigterm_handler = None
        elif _sigterm_handler is None and current is signal.SIG_DFL:
            _sigterm_handler = on_sigterm
            signal.signal(signal.SIGTERM, on_sigterm)
