"""Runs a collector until it is told to stop."""

import ctypes
import gc
import logging
import platform
import secrets
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector import limits
from hoptrace_collector.client import store_lock
from hoptrace_collector.server import grpc_server
from hoptrace_collector.server.access import Access
from hoptrace_collector.server.app import Collector
from hoptrace_collector.server.auth import Authenticator
from hoptrace_collector.server.ingest import Ingest
from hoptrace_collector.server.maintenance import Follower, repeating
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.server.sockets import listen, local_url
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.retention.removal import Removal

_log = logging.getLogger("hoptrace")
_GRPC_PORT = 4317
_RETAIN_S = 600.0
_DRAIN_S = 10
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


@dataclass(frozen=True, slots=True)
class Options:
    """A port of 0 is any free one. With no `grpc_port`, it is the usual one if that is free."""

    access: Access
    port: int
    grpc_port: int | None = None
    retention: Removal | None = None
    # Starts the dashboards, and gives their port.
    dashboards: AbstractContextManager[int] | None = None
    lake: str | None = None


@dataclass(frozen=True, slots=True)
class Addresses:
    http: str
    grpc: str | None
    dashboards: str | None


def serve(folder: Path, options: Options, on_ready: Callable[[Addresses], None]) -> None:
    host = options.access.host
    limits.check()
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, options.port, "--port"))
        if rival := stack.enter_context(store_lock.own(folder)):
            raise HoptraceError(
                f"a collector already serves {folder} at {rival.url}; use it, or another --store"
            )
        grpc_address = _free_grpc_address(host, options.grpc_port)
        store = stack.enter_context(closing(Store(folder)))
        store.expect_load()
        collector = _assemble(stack, folder, store, options)
        if grpc_address is not None:
            parts = collector.ingest, collector.journal, collector.doorman
            grpc = grpc_server.start(*parts, grpc_address)
            stack.callback(lambda: grpc.stop(_DRAIN_S).wait())
        server = _http_server(collector)
        url = local_url(host, listener.getsockname()[1])
        store_lock.advertise(folder, url, collector.instance, collector.doorman.own_token)
        _tune_process()
        pages = local_url(host, collector.ui_port) if collector.ui_port else None
        on_ready(Addresses(url, grpc_address, pages))
        server.run([listener])


def _assemble(stack: ExitStack, folder: Path, store: Store, options: Options) -> Collector:
    journal = IngestMetrics(store)

    def retain() -> float:
        if options.retention and (summary := store.remove(options.retention).summary()):
            _log.warning("retention: %s", summary)
        return _RETAIN_S

    with ExitStack() as before_chores:
        # First, so that a lake has its mark before retention looks for one.
        if options.lake is not None:
            from hoptrace_collector.sync.export import continually

            before_chores.enter_context(continually(folder, store.query, options.lake))
        stack.enter_context(repeating("attribution", Follower(store, journal), store.stop_deriving))
        stack.enter_context(repeating("retention", retain, store.stop_deriving))
        stack.enter_context(before_chores.pop_all())
    stack.callback(journal.save)
    readers = ThreadPoolExecutor(6, "query")
    stack.callback(readers.shutdown, wait=False, cancel_futures=True)
    return Collector(
        *(
            store,
            Ingest(store, journal),
            journal,
            Authenticator(options.access),
            secrets.token_hex(8),
        ),
        ui_port=stack.enter_context(options.dashboards) if options.dashboards else None,
        senders=stack.enter_context(ThreadPoolExecutor(32, "ingest")),
        readers=readers,
    )


def _tune_process() -> None:
    sys.setswitchinterval(0.002)  # An acknowledgement waits this long, many times, under load.
    gc.freeze()
    gc.set_threshold(50_000)  # Decoding makes many objects, and no cycles.
    if platform.libc_ver()[0] == "glibc":
        # It would give each request's buffers back to the kernel, to be zeroed for the next.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        ctypes.CDLL(None).mallopt(_M_TOP_PAD, 8 * 2**20)


def _http_server(collector: Collector) -> uvicorn.Server:
    config = uvicorn.Config(
        collector.application(),
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_S,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has drained, and the store must still be closed.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    return server


def _free_grpc_address(host: str, port: int | None) -> str | None:
    """Tried with a plain socket first, since gRPC does not say why it cannot bind."""
    try:
        with listen(host, _GRPC_PORT if port is None else port, "--grpc-port") as probe:
            bound, port, *_ = probe.getsockname()
    except HoptraceError as error:
        if port is not None:
            raise
        _log.warning("gRPC is off: %s", error)
        return None
    return f"[{bound}]:{port}" if ":" in bound else f"{bound}:{port}"
