"""The collector's HTTP routes."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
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
from hoptrace_collector.server.errors import RefusedError, refusal_for
from hoptrace_collector.server.ingest import Ingest, Room
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.server.responses import JSON, PROTOBUF
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.retention.removal import Removal

_PREFIXES = ("", "/api/public/otel")  # The second is Langfuse's.
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_HOME = """hoptrace collector

Send OTLP/HTTP traces to /v1/traces.
Read them with `hoptrace ui`, `hoptrace agents` and `hoptrace postmortem`.
"""
_Handler = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True, slots=True)
class Collector:
    store: Store
    ingest: Ingest
    journal: IngestMetrics
    doorman: Authenticator
    instance: str
    ui_port: int | None
    # Apart, so that slow queries never hold up an acknowledgement.
    senders: Executor
    readers: Executor
    senders_room: Room = field(default_factory=Room)
    readers_room: Room = field(default_factory=Room)

    def application(self) -> Starlette:
        return Starlette(
            routes=[
                # Exporters take a redirect to the path without a slash for success.
                *(
                    self._route(f"{prefix}/v1/{signal}{end}", partial(self._otlp, signal), signal)
                    for prefix in _PREFIXES
                    for signal in SIGNALS
                    for end in ("", "/")
                ),
                Route("/healthz", self._health),
                self._route("/", self._home),
                self._route("/metrics", self._metrics),
                self._route(QUERY_ROUTE, partial(self._read, self._query)),
                self._route(REMOVE_ROUTE, partial(self._read, self._remove)),
                self._route("/{path:path}", self._astray),
            ]
        )

    def _route(self, path: str, handler: _Handler, signal: str | None = None) -> Route:
        async def guarded(request: Request) -> Response:
            try:
                self.doorman.refuse_web_pages(request.headers)
                return await handler(request)
            except Exception as error:
                refusal = refusal_for(error)
            # OTLP that is sent to the wrong path is the commonest way to lose it.
            is_astray = refusal.status == 404 and responses.media_type(request) == PROTOBUF
            if request.method == "POST" and (signal or is_astray or path == "/"):
                self.journal.refused(signal or "unknown", refusal)
            return await responses.refuse(request, refusal)

        return Route(path, guarded, methods=_METHODS)

    async def _otlp(self, signal: str, request: Request) -> Response:
        if request.method != "POST":
            raise RefusedError(405, f"OTLP is sent with POST, not {request.method}")
        self.doorman.let_send(request.headers.get("authorization"))
        media_type = responses.media_type(request)
        if media_type not in (PROTOBUF, JSON):
            raise RefusedError(415, f"Content-Type must be {PROTOBUF} or {JSON}")
        encoding = request.headers.get("content-encoding", "").strip().lower()
        if encoding not in (*ENCODINGS, "", "identity"):
            raise RefusedError(
                415, f"Content-Encoding {encoding[:40]!r} is unknown; use gzip, deflate or zstd"
            )
        async with responses.body_of(request, self.senders_room) as body:
            response = await asyncio.get_running_loop().run_in_executor(
                self.senders,
                self.ingest.take,
                *(body, signal, time.monotonic(), media_type == JSON, encoding),
            )
        return responses.reply(request, response)

    async def _health(self, request: Request) -> Response:
        return PlainTextResponse("ok\n", headers={INSTANCE_HEADER: self.instance})

    async def _home(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._astray(request)
        if self.ui_port is None:
            return PlainTextResponse(_HOME)
        return RedirectResponse(request.url.replace(port=self.ui_port), 302)

    async def _metrics(self, request: Request) -> Response:
        self.doorman.let_read(request.headers.get("authorization"))
        return Response(self.journal.metrics(), media_type="text/plain; version=0.0.4")

    async def _astray(self, request: Request) -> Response:
        raise RefusedError(404, f"there is no {request.url.path[:80]!r}; POST traces to /v1/traces")

    async def _read(self, answer: Callable[[Any], Response], request: Request) -> Response:
        self.doorman.let_read(request.headers.get("authorization"))
        # A page cannot send this type to another origin without asking first.
        if request.method != "POST" or responses.media_type(request) != JSON:
            raise RefusedError(415, f"this route takes a POST of {JSON}")
        async with responses.body_of(request, self.readers_room) as body:
            try:
                asked = json.loads(body)
            except (ValueError, RecursionError):
                raise RefusedError(400, "the body is not JSON") from None
        return await asyncio.get_running_loop().run_in_executor(self.readers, answer, asked)

    def _query(self, asked: Any) -> Response:
        try:
            sql, parameters = str(asked["sql"]), dict(asked["parameters"])
        except (ValueError, LookupError, TypeError):
            raise RefusedError(400, "a query is an object with `sql` and `parameters`") from None
        if asked.get("catch_up", True):
            self.journal.save()
            self.store.catch_up()
        with memory_cap.little_growth():
            table = self.store.query(sql, parameters)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return Response(
            memoryview(sink.getvalue()), media_type="application/vnd.apache.arrow.stream"
        )

    def _remove(self, asked: Any) -> Response:
        try:
            removal = Removal(**asked)
        except TypeError:
            raise RefusedError(400, "that is no removal; is the client another version?") from None
        return JSONResponse(asdict(self.store.remove(removal)))
