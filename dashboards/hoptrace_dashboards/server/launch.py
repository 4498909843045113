"""Starts the pages as a child process, so that drawing them never slows a collector."""

import json
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.server.access import Access
from hoptrace_collector.server.sockets import listen

_USUAL_PORT = 8501
_STOP_S = 3


@contextmanager
def dashboards(
    target: str | Path, access: Access, port: int | None = None, flag: str = "--port"
) -> Iterator[int]:
    """Yields the port at once: a browser that comes early waits in the socket's queue."""
    with started(target, access, port, flag) as (_, bound):
        yield bound


@contextmanager
def started(
    target: str | Path, access: Access, port: int | None, flag: str = "--port"
) -> Iterator[tuple["subprocess.Popen[str]", int]]:
    """The child reads its settings from a pipe, and ends when that closes, however we end."""
    with _listener(access.host, port, flag) as listener:
        bound, descriptor = listener.getsockname()[1], listener.fileno()
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "hoptrace_dashboards.server.main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
            pass_fds=[descriptor],
            start_new_session=True,  # Ctrl-C is for the parent.
        )
    assert child.stdin is not None
    try:
        settings = {"socket": descriptor, "store": str(target), "access": access.to_json()}
        print(json.dumps(settings), file=child.stdin, flush=True)
        yield child, bound
    finally:
        with suppress(BrokenPipeError):
            child.stdin.close()
        try:
            child.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def _listener(host: str, port: int | None, flag: str) -> socket.socket:
    if port is None:
        with suppress(HoptraceError):
            return listen(host, _USUAL_PORT, flag)
    return listen(host, port or 0, flag)
