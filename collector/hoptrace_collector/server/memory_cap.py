"""DuckDB does not count what functions such as `repeat` allocate, so the kernel has to."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hoptrace_collector import limits

# Requests, attribution and the result, and Arrow reserves addresses a gibibyte at a time.
_FOR_THE_REST = 2 * 2**30
_lock = threading.Lock()
_caps: list[int] = []

if sys.platform == "linux":
    import resource

    _UNCAPPED = resource.getrlimit(resource.RLIMIT_DATA)


@contextmanager
def little_growth() -> Iterator[None]:
    """Not a fixed cap: allocators keep the addresses of what they free, and those count too."""
    if sys.platform != "linux" or _UNCAPPED[0] != resource.RLIM_INFINITY:
        yield
        return
    reserved = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    cap = reserved + 2 * limits.memory_mb() * 2**20 + _FOR_THE_REST
    with _lock:
        _caps.append(cap)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _caps.remove(cap)
            _apply()


def _apply() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (max(_caps, default=_UNCAPPED[0]), _UNCAPPED[1]))
