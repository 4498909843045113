"""OTLP over gRPC."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector import limits
from hoptrace_collector.server.doorman import Doorman
from hoptrace_collector.server.ingest import Ingest
from hoptrace_collector.server.journal import Journal
from hoptrace_collector.server.refusals import RETRY_AFTER_S, RefusedError, refusal_for

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
# A call's message is read only once it has a thread, so this also bounds their memory.
_THREADS = 6
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def start(ingest: Ingest, journal: Journal, doorman: Doorman, address: str) -> grpc.Server:
    def handle(signal: str, body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            doorman.let_send(dict(context.invocation_metadata()).get("authorization"))
            return ingest.take(body, signal, time.monotonic()).SerializeToString()
        except Exception as error:
            refusal = refusal_for(error)
        journal.refused(signal, refusal)
        context.set_code(_CODES[refusal.code])
        context.set_details(str(refusal))
        if refusal.status == 503:
            context.set_trailing_metadata(_retry_info(refusal))
        return b""

    handlers = [
        grpc.method_handlers_generic_handler(
            service, {"Export": grpc.unary_unary_rpc_method_handler(partial(handle, signal))}
        )
        for signal, service in _SERVICES.items()
    ]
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
