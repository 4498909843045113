"""The limits on requests, queries and memory. docs/operating.md lists them."""

import math
import os

from hoptrace_analysis.errors import HoptraceError

# The names of the environment variables that change the limits.
REQUEST_MB = "HOPTRACE_MAX_REQUEST_MB"
QUERY_SECONDS = "HOPTRACE_QUERY_SECONDS"
QUERY_ROWS = "HOPTRACE_QUERY_ROWS"
MEMORY_MB = "HOPTRACE_MEMORY_MB"

ATTRIBUTE_CHARACTERS = 16 * 2**20
# A value that is two bytes on the wire takes a hundred in memory, so a limit on the request's size
# alone does not bound its memory.
VALUES_PER_REQUEST = 2_000_000
RECORDS_PER_REQUEST = 200_000  # Spans, events and links.
RESULT_BYTES_PER_ROW = 256


def check() -> None:
    """Raise `HoptraceError` for an invalid setting at start-up, not at the first request."""
    for limit in (request_bytes, query_seconds, query_rows, memory_mb):
        limit()


def request_bytes() -> int:
    return int(_read_setting(REQUEST_MB, 64) * 2**20)


def query_seconds() -> float:
    return _read_setting(QUERY_SECONDS, 30)


def query_rows() -> int:
    return int(_read_setting(QUERY_ROWS, 1_000_000))


def memory_mb() -> int:
    """Return DuckDB's memory limit. Beyond it, a query spills to disk where it can."""
    return int(_read_setting(MEMORY_MB, 512))


def _read_setting(name: str, default: float) -> float:
    text = os.environ.get(name)
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e12:
        raise HoptraceError(f"{name} is {text!r}; set it to a positive number, or unset it")
    return value
