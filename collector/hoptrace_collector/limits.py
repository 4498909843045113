"""The limits on requests, queries and memory. docs/operating.md lists them."""

import math
import os

from hoptrace_analysis.errors import HoptraceError

REQUEST_MB = "HOPTRACE_MAX_REQUEST_MB"
QUERY_SECONDS = "HOPTRACE_QUERY_SECONDS"
QUERY_ROWS = "HOPTRACE_QUERY_ROWS"
MEMORY_MB = "HOPTRACE_MEMORY_MB"

ATTRIBUTE_CHARACTERS = 16 * 2**20
# A value of two bytes on the wire takes a hundred in memory, so the size alone is no bound.
VALUES_PER_REQUEST = 2_000_000
RECORDS_PER_REQUEST = 200_000  # Spans, events and links.
RESULT_BYTES_PER_ROW = 256


def check() -> None:
    """Fail now on a bad setting, and not at the first request."""
    for limit in (request_bytes, query_seconds, query_rows, memory_mb):
        limit()


def request_bytes() -> int:
    return int(_setting(REQUEST_MB, 64) * 2**20)


def query_seconds() -> float:
    return _setting(QUERY_SECONDS, 30)


def query_rows() -> int:
    return int(_setting(QUERY_ROWS, 1_000_000))


def memory_mb() -> int:
    """DuckDB's share. Beyond it, a query spills to disk where it can."""
    return int(_setting(MEMORY_MB, 640))


def _setting(name: str, default: float) -> float:
    given = os.environ.get(name)
    try:
        value = float(given or default)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e12:
        raise HoptraceError(f"{name} is {given!r}; set it to a positive number, or unset it")
    return value
