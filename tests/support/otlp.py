"""Requests for a running collector, and what became of them."""

import http.client
from contextlib import closing

import grpc

import workload
from hoptrace_collector import connect

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF = "application/x-protobuf"


def one_run(seed):
    [request] = workload.Workload(seed).requests(1)
    return request, spans_in(request)[0].trace_id.hex()


def spans_in(request):
    return request.resource_spans[0].scope_spans[0].spans


def stored(server, trace_id):
    select = "from spans where trace_id = $id order by span_id"
    return connect(server.store).sql(select, {"id": trace_id})


def export(server, body, **options):
    with grpc.insecure_channel(server.grpc) as channel:
        return channel.unary_unary(EXPORT)(body, timeout=60, **options)


def begun(server, size, start):
    """A connection on which only the start of a body has been sent."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    headers = {"Content-Type": PROTOBUF, "Content-Length": str(size)}
    connection.request("POST", "/v1/traces", start, headers)
    return closing(connection)
