"""The collector's OTLP/gRPC receiver."""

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
from hoptrace_collector.server.errors import RETRY_AFTER_S, RejectedError, to_rejection
from hoptrace_collector.server.ingest import MAX_WAIT_S, Ingest, overloaded_error
from hoptrace_collector.server.metrics import IngestMetrics

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_SIGNALS = {f"/{service}/Export": signal for signal, service in _SERVICES.items()}
# A call's message is read only once it has a thread, so this also limits their memory.
_THREADS = 8
_MESSAGE_TIMEOUT_S = 10
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}


@dataclass(frozen=True)
class _ExportHandler(grpc.GenericRpcHandler):  # type: ignore[misc]
    ingest: Ingest
    metrics: IngestMetrics
    authenticator: Authenticator

    def service(self, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler | None:
        """Return the handler for a call.

        The unary call is handled as a stream, which is the same on the wire, so that it can be
        rejected before its message is read.
        """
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
            self.authenticator.authorise_send(
                dict(context.invocation_metadata()).get("authorization")
            )
            if time.monotonic() > called_at + MAX_WAIT_S:
                raise overloaded_error()
            body = _read_message(messages, context)
            return self.ingest.process(body, signal, time.monotonic()).SerializeToString()
        except Exception as error:
            rejection = to_rejection(error)
        self.metrics.record_rejection(signal, rejection)
        context.set_code(_STATUS_CODES[rejection.grpc_code])
        context.set_details(str(rejection))
        if rejection.status == 503:
            context.set_trailing_metadata(_retry_info(rejection))
        return b""


def _read_message(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    watchdog = threading.Timer(_MESSAGE_TIMEOUT_S, context.cancel)
    watchdog.start()
    try:
        return next(messages)
    except (grpc.RpcError, StopIteration):  # gRPC ended the call, and does not say why.
        max_mib = limits.request_bytes() / 2**20
        raise RejectedError(
            413, f"a gRPC message was truncated, or is over {max_mib:g} MiB"
        ) from None
    finally:
        watchdog.cancel()


def start(
    ingest: Ingest, metrics: IngestMetrics, authenticator: Authenticator, address: str
) -> grpc.Server:
    handlers = [_ExportHandler(ingest, metrics, authenticator)]
    options = {
        "grpc.max_receive_message_length": min(limits.request_bytes(), 2**31 - 1),
        # Otherwise two collectors could share a port, and each would get half of the spans.
        "grpc.so_reuseport": 0,
    }
    server = grpc.server(ThreadPoolExecutor(_THREADS, "grpc"), handlers, options=options.items())
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise HoptraceError(f"cannot listen on {address}; choose another --grpc-port") from None
    server.start()
    return server


def _retry_info(rejection: RejectedError) -> list[tuple[str, bytes]]:
    """Return the retry delay under two keys: the specification's, and Python's exporter's."""
    retry = error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_AFTER_S))
    status = status_pb2.Status(code=rejection.grpc_code, message=str(rejection))
    status.details.add().Pack(retry)
    return [
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    ]
