"""Listening sockets, for the collector and the dashboards."""

import errno
import socket

from hoptrace_analysis.errors import HoptraceError


def listen(host: str, port: int, flag: str) -> socket.socket:
    """Open a listening socket. `flag` is the option that sets the port, for error messages."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = f"port {port} on {host} is already in use; stop its program, or choose another"
        else:
            cause = f"cannot listen on {host}:{port} ({error.strerror}); check --host and"
        raise HoptraceError(f"{cause} {flag}") from None
    # Accepted connections inherit this. Without it, each reply on a keep-alive connection is
    # delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a server that listens on `host` and `port`."""
    local = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{local}]:{port}" if ":" in local else f"http://{local}:{port}"
