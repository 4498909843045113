"""The collector's HTTP routes."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from hoptrace_collector.client.remote import INSTANCE_HEADER, QUERY_ROUTE, REMOVE_ROUTE
from hoptrace_collector.otlp.requests import ENCODINGS, SIGNALS
from hoptrace_collector.server import memory_cap, responses
from hoptrace_collector.server.auth import Authenticator
from hoptrace_collector.server.errors import RejectedError, to_rejection
from hoptrace_collector.server.ingest import Ingest, RequestBuffers
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.server.responses import JSON, PROTOBUF
from hoptrace_collector.server.usage_metrics import UsageMetrics
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.retention.removal import RemovalRequest

_PREFIXES = ("", "/api/public/otel")  # The second is where Langfuse's SDK sends OTLP.
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_SCRAPE_WAIT_S = 3.0
_HOME_TEXT = """hoptrace collector

Send OTLP/HTTP traces to /v1/traces.
Read them with `hoptrace ui`, `hoptrace agents` and `hoptrace postmortem`.
"""
_Handler = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True, slots=True)
class Collector:
    """The parts of a running collector, and the HTTP handlers that use them."""

    store: Store
    ingest: Ingest
    metrics: IngestMetrics
    usage: UsageMetrics
    authenticator: Authenticator
    # A random id, by which clients tell this collector from a later one on the same port.
    instance: str
    ui_port: int | None
    # Ingest and queries have separate threads and buffers, so that a slow query never delays an
    # acknowledgement.
    ingest_pool: Executor
    query_pool: Executor
    ingest_buffers: RequestBuffers = field(default_factory=RequestBuffers)
    query_buffers: RequestBuffers = field(default_factory=RequestBuffers)

    def application(self) -> Starlette:
        return Starlette(
            routes=[
                # Serve both paths, because exporters mistake a redirect for success.
                *(
                    self._route(
                        f"{prefix}/v1/{signal}{trailing_slash}",
                        partial(self._handle_otlp, signal),
                        signal,
                    )
                    for prefix in _PREFIXES
                    for signal in SIGNALS
                    for trailing_slash in ("", "/")
                ),
                Route("/healthz", self._handle_health),
                self._route("/", self._handle_home),
                self._route("/metrics", self._handle_metrics),
                self._route(QUERY_ROUTE, partial(self._json_endpoint, self._handle_query)),
                self._route(REMOVE_ROUTE, partial(self._json_endpoint, self._handle_remove)),
                self._route("/{path:path}", self._handle_not_found),
            ]
        )

    def _route(self, path: str, handler: _Handler, signal: str | None = None) -> Route:
        """Wrap a handler so that browsers are rejected, and errors are counted and answered."""

        async def endpoint(request: Request) -> Response:
            try:
                self.authenticator.reject_browsers(request.headers)
                return await handler(request)
            except Exception as error:
                rejection = to_rejection(error)
            # Count these too: the wrong path is the most common way to lose OTLP data.
            is_misdirected_otlp = (
                rejection.status == 404 and responses.media_type(request) == PROTOBUF
            )
            if request.method == "POST" and (signal or is_misdirected_otlp or path == "/"):
                self.metrics.record_rejection(signal or "unknown", rejection)
            return await responses.reject(request, rejection)

        return Route(path, endpoint, methods=_METHODS)

    async def _handle_otlp(self, signal: str, request: Request) -> Response:
        if request.method != "POST":
            raise RejectedError(405, f"OTLP is sent with POST, not {request.method}")
        self.authenticator.authorise_send(request.headers.get("authorization"))
        media_type = responses.media_type(request)
        if media_type not in (PROTOBUF, JSON):
            raise RejectedError(415, f"Content-Type must be {PROTOBUF} or {JSON}")
        encoding = request.headers.get("content-encoding", "").strip().lower()
        if encoding not in (*ENCODINGS, "", "identity"):
            raise RejectedError(
                415, f"Content-Encoding {encoding[:40]!r} is unknown; use gzip, deflate or zstd"
            )
        async with responses.read_body(request, self.ingest_buffers) as body:
            response = await asyncio.get_running_loop().run_in_executor(
                self.ingest_pool,
                self.ingest.process,
                body,
                signal,
                time.monotonic(),
                media_type == JSON,
                encoding,
            )
        return responses.reply(request, response)

    async def _handle_health(self, request: Request) -> Response:
        # Anyone may ask, so the cause goes to the log and to senders, but not here.
        # A client that is looking for its collector can still read from one that cannot write.
        has_failed = "instance" not in request.query_params and self.store.write_error()
        status, text = (503, "cannot write") if has_failed else (200, "ok")
        return PlainTextResponse(f"{text}\n", status, {INSTANCE_HEADER: self.instance})

    async def _handle_home(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._handle_not_found(request)
        if self.ui_port is None:
            return PlainTextResponse(_HOME_TEXT)
        return RedirectResponse(request.url.replace(port=self.ui_port), 302)

    async def _handle_metrics(self, request: Request) -> Response:
        self.authenticator.authorise_read(request.headers.get("authorization"))
        refresh = asyncio.get_running_loop().run_in_executor(self.query_pool, self.usage.refresh)
        with suppress(TimeoutError):
            await asyncio.wait_for(refresh, _SCRAPE_WAIT_S)
        return Response(self.metrics.render(), media_type="text/plain; version=0.0.4")

    async def _handle_not_found(self, request: Request) -> Response:
        raise RejectedError(
            404, f"there is no route {request.url.path[:80]!r}; POST traces to /v1/traces"
        )

    async def _json_endpoint(
        self, handler: Callable[[Any], Response], request: Request
    ) -> Response:
        """Handle a JSON request that needs read access, by calling `handler` in a query thread."""
        self.authenticator.authorise_read(request.headers.get("authorization"))
        # A web page cannot send this content type to another origin without a CORS preflight.
        if request.method != "POST" or responses.media_type(request) != JSON:
            raise RejectedError(415, f"this route takes a POST of {JSON}")
        async with responses.read_body(request, self.query_buffers) as body:
            try:
                payload = json.loads(body)
            except (ValueError, RecursionError):
                raise RejectedError(400, "the body is not JSON") from None
        return await asyncio.get_running_loop().run_in_executor(self.query_pool, handler, payload)

    def _handle_query(self, payload: Any) -> Response:
        try:
            sql, parameters = str(payload["sql"]), dict(payload["parameters"])
        except (ValueError, LookupError, TypeError):
            raise RejectedError(400, "a query is an object with `sql` and `parameters`") from None
        if payload.get("catch_up", True):
            self.metrics.save_incidents()
            self.store.catch_up()
        with memory_cap.limit_memory_growth():
            table = self.store.query(sql, parameters)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return Response(
            memoryview(sink.getvalue()), media_type="application/vnd.apache.arrow.stream"
        )

    def _handle_remove(self, payload: Any) -> Response:
        try:
            removal = RemovalRequest(**payload)
        except TypeError:
            raise RejectedError(
                400, "the removal request is invalid; check the client's version"
            ) from None
        return JSONResponse(asdict(self.store.remove(removal)))
