"""Starts the dashboards in a child process, so that rendering never slows a collector."""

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

_DEFAULT_PORT = 8501
_STOP_TIMEOUT_S = 3


@contextmanager
def run_dashboards(
    target: str | Path, access: Access, port: int | None = None, flag: str = "--port"
) -> Iterator[int]:
    """Serve the dashboards for the duration of the block, and yield their port.

    It does not wait for the server to start: an early browser waits in the socket's backlog.
    """
    with start_server(target, access, port, flag) as (_, bound_port):
        yield bound_port


@contextmanager
def start_server(
    target: str | Path, access: Access, port: int | None, flag: str = "--port"
) -> Iterator[tuple["subprocess.Popen[str]", int]]:
    """Start the server process, and yield it with its port.

    The child reads its settings from a pipe and exits when the pipe closes, so it never outlives
    this process. `flag` is the option to name in the error if the port is taken.
    """
    if sys.platform == "win32":  # It cannot pass a socket to a child.
        raise HoptraceError("the dashboards need Linux or macOS; on Windows, run hoptrace in WSL")
    with _listen(access.host, port, flag) as listener:
        bound_port, descriptor = listener.getsockname()[1], listener.fileno()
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
        yield child, bound_port
    finally:
        with suppress(BrokenPipeError):
            child.stdin.close()
        try:
            child.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def _listen(host: str, port: int | None, flag: str) -> socket.socket:
    if port is None:
        with suppress(HoptraceError):
            return listen(host, _DEFAULT_PORT, flag)
    return listen(host, port or 0, flag)
