"""Pauses Python's cycle collector during attribution."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the cycle collector for a block or a function.

    Attribution creates millions of objects that all stay in use until it ends, so the collector
    would take a third of the time and free nothing.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
