"""OTLP over gRPC."""

import logging
from concurrent.futures import ThreadPoolExecutor

import grpc

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.otlp.decoded import NotOtlpError
from hoptrace_collector.server.export import export
from hoptrace_collector.server.replies import MAX_BODY_BYTES
from hoptrace_collector.store.database import Store

_log = logging.getLogger("hoptrace")
_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"


def start(store: Store, address: str) -> grpc.Server:
    def handle(body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return export(store, protobuf.decode(body)).SerializeToString()
        except Exception as error:
            _log.warning("refused a gRPC request: %s", error)
            is_final = isinstance(error, NotOtlpError)
            context.set_code(
                grpc.StatusCode.INVALID_ARGUMENT if is_final else grpc.StatusCode.UNAVAILABLE
            )
            context.set_details(str(error))
            return b""

    methods = {"Export": grpc.unary_unary_rpc_method_handler(handle)}
    server = grpc.server(
        ThreadPoolExecutor(8, "grpc"),
        [grpc.method_handlers_generic_handler(_SERVICE, methods)],
        # Without the second, two collectors would share a port and each get half of the spans.
        options=[("grpc.max_receive_message_length", MAX_BODY_BYTES), ("grpc.so_reuseport", 0)],
    )
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise HoptraceError(f"cannot listen on {address}; choose another --grpc-port") from None
    server.start()
    return server
