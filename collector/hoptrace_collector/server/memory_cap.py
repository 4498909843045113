"""Has the kernel cap the process's memory while a query runs.

DuckDB's own limit does not count what functions such as `repeat` allocate.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hoptrace_collector import limits

# Headroom for requests, attribution and the result. Arrow reserves address space 1 GiB at a time.
_HEADROOM_BYTES = 2 * 2**30
_lock = threading.Lock()
_active_caps: list[int] = []

if sys.platform == "linux":
    import resource

    _ORIGINAL_LIMITS = resource.getrlimit(resource.RLIMIT_DATA)


@contextmanager
def limit_memory_growth() -> Iterator[None]:
    """Limit how much the process can grow during the block. It does so only on Linux.

    The cap is relative to the current size, because allocators keep the address space of the memory
    that they free, and that counts too. A limit that the user has set is left alone.
    """
    if sys.platform != "linux" or _ORIGINAL_LIMITS[0] != resource.RLIM_INFINITY:
        yield
        return
    reserved = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    cap = reserved + 2 * limits.memory_mb() * 2**20 + _HEADROOM_BYTES
    with _lock:
        _active_caps.append(cap)
        _apply_highest_cap()
    try:
        yield
    finally:
        with _lock:
            _active_caps.remove(cap)
            _apply_highest_cap()


def _apply_highest_cap() -> None:
    resource.setrlimit(
        resource.RLIMIT_DATA, (max(_active_caps, default=_ORIGINAL_LIMITS[0]), _ORIGINAL_LIMITS[1])
    )
