"""Starts a collector, and runs it until it gets SIGINT or SIGTERM."""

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
from hoptrace_collector.server.alerts.monitor import Alerts, run_alerts
from hoptrace_collector.server.app import Collector
from hoptrace_collector.server.auth import Authenticator
from hoptrace_collector.server.ingest import Ingest
from hoptrace_collector.server.maintenance import CatchUpTask, RefreshTask, run_repeatedly
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.server.sockets import listen, local_url
from hoptrace_collector.server.usage_metrics import UsageMetrics
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.retention.removal import RemovalRequest

_log = logging.getLogger("hoptrace")
_GRPC_PORT = 4317
_RETENTION_INTERVAL_S = 600.0
_DRAIN_S = 10
# The numbers of glibc's `mallopt` parameters.
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


@dataclass(frozen=True, slots=True)
class Options:
    """A collector's settings.

    Port 0 means any free port. With no `grpc_port`, gRPC uses the standard port if that is free.
    """

    access: Access
    port: int
    grpc_port: int | None = None
    retention: RemovalRequest | None = None
    # A context manager that starts the dashboards and yields their port.
    dashboards: AbstractContextManager[int] | None = None
    lake: str | None = None
    alerts: Alerts | None = None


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
        if running := stack.enter_context(store_lock.acquire(folder)):
            raise HoptraceError(
                f"a collector already serves {folder} at {running.url}; use it, or another --store"
            )
        grpc_address = _choose_grpc_address(host, options.grpc_port)
        store = stack.enter_context(closing(Store(folder, has_collector=True)))
        store.start_workers()
        collector = _build_collector(stack, folder, store, options)
        if grpc_address is not None:
            grpc = grpc_server.start(
                collector.ingest, collector.metrics, collector.authenticator, grpc_address
            )
            stack.callback(lambda: grpc.stop(_DRAIN_S).wait())
        server = _build_http_server(collector)
        url = local_url(host, listener.getsockname()[1])
        store_lock.publish_address(
            folder, url, collector.instance, collector.authenticator.local_token
        )
        _tune_process()
        dashboards_url = local_url(host, collector.ui_port) if collector.ui_port else None
        if options.alerts:
            monitor = stack.enter_context(run_alerts(folder, store, options.alerts, dashboards_url))
            collector.metrics.include(monitor)
        on_ready(Addresses(url, grpc_address, dashboards_url))
        server.run([listener])


def _build_collector(stack: ExitStack, folder: Path, store: Store, options: Options) -> Collector:
    """Build the collector and start its background tasks, which `stack` stops."""
    metrics, usage = IngestMetrics(store), UsageMetrics(store)
    metrics.include(usage)

    def apply_retention() -> float:
        if options.retention and (summary := store.remove(options.retention).summary()):
            _log.warning("retention: %s", summary)
        return _RETENTION_INTERVAL_S

    with ExitStack() as export_stack:
        # Start the export first, so that the lake has a watermark before retention looks for one.
        # It is moved to the top of the stack below, so that it also stops first.
        if options.lake is not None:
            from hoptrace_collector.sync.export import export_continuously

            export_stack.enter_context(export_continuously(folder, store.query, options.lake))
        stack.enter_context(
            run_repeatedly("attribution", CatchUpTask(store, metrics), store.stop_deriving)
        )
        stack.enter_context(run_repeatedly("rebuilding", RefreshTask(store), store.stop_deriving))
        stack.enter_context(run_repeatedly("retention", apply_retention, store.stop_deriving))
        stack.enter_context(export_stack.pop_all())
    stack.callback(metrics.save_incidents)
    query_pool = ThreadPoolExecutor(6, "query")
    stack.callback(query_pool.shutdown, wait=False, cancel_futures=True)
    return Collector(
        store=store,
        ingest=Ingest(store, metrics),
        metrics=metrics,
        usage=usage,
        authenticator=Authenticator(options.access),
        instance=secrets.token_hex(8),
        ui_port=stack.enter_context(options.dashboards) if options.dashboards else None,
        ingest_pool=stack.enter_context(ThreadPoolExecutor(32, "ingest")),
        query_pool=query_pool,
    )


def _tune_process() -> None:
    # Under load, an acknowledgement waits this long for the GIL, many times over.
    sys.setswitchinterval(0.002)
    gc.freeze()
    gc.set_threshold(50_000)  # Decoding creates many objects, but no cycles.
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns each request's buffers to the kernel, which must then zero them
        # for the next request.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        ctypes.CDLL(None).mallopt(_M_TOP_PAD, 8 * 2**20)


def _build_http_server(collector: Collector) -> uvicorn.Server:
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
    # Uvicorn raises the signal again after draining. Handle it, so that the store is still closed.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: setattr(server, "should_exit", True))
    return server


def _choose_grpc_address(host: str, port: int | None) -> str | None:
    """Return the address for gRPC, or None if no port was chosen and the standard one is taken.

    The port is tried with a plain socket first, because gRPC does not say why it cannot bind.
    """
    try:
        with listen(host, _GRPC_PORT if port is None else port, "--grpc-port") as probe:
            bound_host, port, *_ = probe.getsockname()
    except HoptraceError as error:
        if port is not None:
            raise
        _log.warning("gRPC is off: %s", error)
        return None
    return f"[{bound_host}]:{port}" if ":" in bound_host else f"{bound_host}:{port}"
