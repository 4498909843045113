"""The collector's HTTP routes."""

import ipaddress
import json
import logging

import pyarrow as pa
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp import logs, protobuf
from hoptrace_collector.remote import INSTANCE_HEADER, QUERY_ROUTE
from hoptrace_collector.server import replies
from hoptrace_collector.server.export import export
from hoptrace_collector.server.replies import JSON, PROTOBUF, RefusedError
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.file import StoreError

_log = logging.getLogger("hoptrace")
_DECODERS = {
    "traces": {PROTOBUF: protobuf.decode, JSON: otlp_json.decode},
    "logs": {PROTOBUF: logs.from_protobuf, JSON: logs.from_json},
}
_HOME = """hoptrace collector

Send OTLP/HTTP traces to /v1/traces.
Read them with `hoptrace runs`, `hoptrace agents`, `hoptrace handoffs` and `hoptrace postmortem`.
"""


def application(store: Store, instance: str) -> Starlette:
    async def home(request: Request) -> Response:
        return PlainTextResponse(_HOME)

    async def health(request: Request) -> Response:
        return PlainTextResponse("ok\n", headers={INSTANCE_HEADER: instance})

    async def otlp(request: Request) -> Response:
        decoders = _DECODERS[request.url.path.rstrip("/").rpartition("/")[2]]
        media_type = replies.media_type(request)
        if media_type not in decoders:
            raise RefusedError(415, f"Content-Type must be {PROTOBUF} or {JSON}")
        body = await replies.read_body(request)
        encoding = request.headers.get("content-encoding", "")
        response = await run_in_threadpool(
            lambda: export(store, decoders[media_type](replies.decompress(body, encoding)))
        )
        return replies.reply(request, response)

    async def query(request: Request) -> Response:
        _require_local(request)
        body = await replies.read_body(request)
        stream = await run_in_threadpool(_answer, store, body)
        return Response(stream, media_type="application/vnd.apache.arrow.stream")

    expected = (HTTPException, RefusedError, HoptraceError, ClientDisconnect)
    return Starlette(
        routes=[
            Route("/", home),
            Route("/healthz", health),
            # Exporters take a redirect to the path without a slash for success, and lose the batch.
            *(
                Route(f"/v1/{s}{end}", otlp, methods=["POST"])
                for s in _DECODERS
                for end in ("", "/")
            ),
            Route(QUERY_ROUTE, query, methods=["POST"]),
        ],
        exception_handlers=dict.fromkeys((*expected, Exception), _refuse),
    )


def _answer(store: Store, body: bytes) -> bytes:
    try:
        asked = json.loads(body)
        sql, parameters = str(asked["sql"]), dict(asked["parameters"])
    except (ValueError, LookupError, TypeError):
        raise RefusedError(400, "a query is a JSON object with `sql` and `parameters`") from None
    store.catch_up()
    table = store.query(sql, parameters)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _require_local(request: Request) -> None:
    """Spans hold prompts, so neither another machine nor a web page may read them."""
    peer = request.client.host if request.client else ""
    is_local = is_loopback(peer) and is_loopback(request.url.hostname or "")
    if not is_local or "origin" in request.headers or replies.media_type(request) != JSON:
        raise RefusedError(
            403, "this collector answers queries only from programs on its own machine"
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


async def _refuse(request: Request, error: Exception) -> Response:
    """The one place where errors become statuses. Exporters retry a 503, and drop a 500."""
    match error:
        case HTTPException(status_code=status):
            text = f"{error.detail}: POST traces to /v1/traces"
        case RefusedError(status=status):
            text = str(error)
        case StoreError():
            status, text = 503, str(error)
        case HoptraceError() | ClientDisconnect():
            status, text = 400, str(error) or "the request was cut off"
        case _:
            status, text = 503, f"the collector failed ({type(error).__name__}: {error})"
    # Exporters do not show what they were told, so it is said here.
    if request.url.path.startswith("/v1/"):
        _log.warning("refused a request (%d): %s", status, text)
    return replies.refusal(request, status, text)
