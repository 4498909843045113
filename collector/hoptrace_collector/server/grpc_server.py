"""OTLP over gRPC."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector import limits
from hoptrace_collector.server.auth import Authenticator
from hoptrace_collector.server.errors import RETRY_AFTER_S, RefusedError, refusal_for
from hoptrace_collector.server.ingest import PATIENCE_S, Ingest, overloaded
from hoptrace_collector.server.metrics import IngestMetrics

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_SIGNALS = {f"/{service}/Export": signal for signal, service in _SERVICES.items()}
# A call's message is read only once it has a thread, so this also bounds their memory.
_THREADS = 8
_MESSAGE_S = 10
_CODES = {code.value[0]: code for code in grpc.StatusCode}


@dataclass(frozen=True)
class _Exports(grpc.GenericRpcHandler):  # type: ignore[misc]
    ingest: Ingest
    journal: IngestMetrics
    doorman: Authenticator

    def service(self, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler | None:
        """As a stream, which is alike on the wire, so that a call can be refused unread."""
        if call.method not in _SIGNALS:
            return None
        handle = partial(self._handle, _SIGNALS[call.method], time.monotonic())
        return grpc.stream_unary_rpc_method_handler(handle)

    def _handle(
        self,
        signal: str,
        called_at: float,
        messages: Iterator[bytes],
        context: grpc.ServicerContext,
    ) -> bytes:
        try:
            self.doorman.let_send(dict(context.invocation_metadata()).get("authorization"))
            if time.monotonic() > called_at + PATIENCE_S:
                raise overloaded()
            body = _first(messages, context)
            return self.ingest.take(body, signal, time.monotonic()).SerializeToString()
        except Exception as error:
            refusal = refusal_for(error)
        self.journal.refused(signal, refusal)
        context.set_code(_CODES[refusal.code])
        context.set_details(str(refusal))
        if refusal.status == 503:
            context.set_trailing_metadata(_retry_info(refusal))
        return b""


def _first(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    watchdog = threading.Timer(_MESSAGE_S, context.cancel)
    watchdog.start()
    try:
        return next(messages)
    except (grpc.RpcError, StopIteration):  # gRPC has ended the call, and does not say why.
        most = limits.request_bytes() / 2**20
        raise RefusedError(413, f"a gRPC message was cut off, or is over {most:g} MiB") from None
    finally:
        watchdog.cancel()


def start(
    ingest: Ingest, journal: IngestMetrics, doorman: Authenticator, address: str
) -> grpc.Server:
    handlers = [_Exports(ingest, journal, doorman)]
    options = {
        "grpc.max_receive_message_length": min(limits.request_bytes(), 2**31 - 1),
        "grpc.so_reuseport": 0,  # Or two collectors would share a port, and halve the spans.
    }
    server = grpc.server(ThreadPoolExecutor(_THREADS, "grpc"), handlers, options=options.items())
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise HoptraceError(f"cannot listen on {address}; choose another --grpc-port") from None
    server.start()
    return server


def _retry_info(refusal: RefusedError) -> list[tuple[str, bytes]]:
    """Where the specification puts it, and where Python's exporter looks for it."""
    retry = error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_AFTER_S))
    status = status_pb2.Status(code=refusal.code, message=str(refusal))
    status.details.add().Pack(retry)
    return [
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    ]
