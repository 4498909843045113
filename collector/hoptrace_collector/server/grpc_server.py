"""OTLP over gRPC."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.otlp import logs, protobuf
from hoptrace_collector.otlp.decoded import Decoded, NotOtlpError
from hoptrace_collector.server.export import export
from hoptrace_collector.server.replies import MAX_BODY_BYTES
from hoptrace_collector.store.database import Store

_log = logging.getLogger("hoptrace")
_SERVICES = {
    "opentelemetry.proto.collector.trace.v1.TraceService": protobuf.decode,
    "opentelemetry.proto.collector.logs.v1.LogsService": logs.from_protobuf,
}


def start(store: Store, address: str) -> grpc.Server:
    def handle(
        decode: Callable[[bytes], Decoded], body: bytes, context: grpc.ServicerContext
    ) -> bytes:
        try:
            return export(store, decode(body)).SerializeToString()
        except Exception as error:
            _log.warning("refused a gRPC request: %s", error)
            is_final = isinstance(error, NotOtlpError)
            context.set_code(
                grpc.StatusCode.INVALID_ARGUMENT if is_final else grpc.StatusCode.UNAVAILABLE
            )
            context.set_details(str(error))
            return b""

    handlers = [
        grpc.method_handlers_generic_handler(
            service, {"Export": grpc.unary_unary_rpc_method_handler(partial(handle, decode))}
        )
        for service, decode in _SERVICES.items()
    ]
    server = grpc.server(
        ThreadPoolExecutor(8, "grpc"),
        handlers,
        # Without the second, two collectors would share a port and each get half of the spans.
        options=[("grpc.max_receive_message_length", MAX_BODY_BYTES), ("grpc.so_reuseport", 0)],
    )
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise HoptraceError(f"cannot listen on {address}; choose another --grpc-port") from None
    server.start()
    return server
