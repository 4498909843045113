"""Runs a collector until it is told to stop."""

import errno
import logging
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector import ownership
from hoptrace_collector.server import grpc_server
from hoptrace_collector.server.app import application
from hoptrace_collector.store.database import Store

_log = logging.getLogger("hoptrace")
_GRPC_PORT = 4317
_FOLLOW_INTERVAL_S = 0.25
_DRAIN_S = 10


@dataclass(frozen=True, slots=True)
class Addresses:
    http: str
    grpc: str | None


def serve(
    folder: Path, host: str, port: int, grpc_port: int | None, on_ready: Callable[[Addresses], None]
) -> None:
    """A port of 0 is any free one. With no `grpc_port`, it is the usual one if that is free."""
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port, "--port"))
        if rival := stack.enter_context(ownership.own(folder)):
            raise HoptraceError(
                f"a collector already serves {folder} at {rival.url}; use it, or another --store"
            )
        grpc_address = _free_grpc_address(host, grpc_port)
        store = stack.enter_context(closing(Store(folder)))
        stack.enter_context(_following(store))
        if grpc_address is not None:
            grpc = grpc_server.start(store, grpc_address)
            stack.callback(lambda: grpc.stop(_DRAIN_S).wait())
        instance = secrets.token_hex(8)
        server = _http_server(store, instance)
        local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, listener.getsockname()[0])
        url = f"http://{_address(local, listener)}"
        ownership.advertise(folder, url, instance)
        on_ready(Addresses(url, grpc_address))
        server.run([listener])


def _http_server(store: Store, instance: str) -> uvicorn.Server:
    config = uvicorn.Config(
        application(store, instance),
        log_level="warning",
        access_log=False,
        lifespan="off",
        proxy_headers=False,
        timeout_graceful_shutdown=_DRAIN_S,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has drained, and the store must still be closed.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    return server


def _listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = (
                f"port {port} on {host} is already in use; stop what holds it, or choose another"
            )
        else:
            cause = f"cannot listen on {host}:{port} ({error.strerror}); check --host and"
        raise HoptraceError(f"{cause} {flag}") from None
    # Connections inherit it. Without it, each reply on a kept-alive one waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _free_grpc_address(host: str, port: int | None) -> str | None:
    """Tried with a plain socket first, since gRPC does not say why it cannot bind."""
    try:
        with _listen(host, _GRPC_PORT if port is None else port, "--grpc-port") as probe:
            return _address(probe.getsockname()[0], probe)
    except HoptraceError as error:
        if port is not None:
            raise
        _log.warning("gRPC is off: %s", error)
        return None


def _address(host: str, listener: socket.socket) -> str:
    port = listener.getsockname()[1]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextmanager
def _following(store: Store) -> Iterator[None]:
    """Keep taking in the spool and deriving facts, so that queries find little left to do."""
    stopping = threading.Event()

    def follow() -> None:
        reported = None
        while not stopping.wait(_FOLLOW_INTERVAL_S):
            try:
                store.catch_up()
                reported = None
            except Exception as error:
                if str(error) != reported:
                    reported = str(error)
                    _log.error("%s", error, exc_info=not isinstance(error, HoptraceError))

    follower = threading.Thread(target=follow, name="derive")
    follower.start()
    try:
        yield
    finally:
        stopping.set()
        follower.join()
