"""Reads HTTP request bodies, and builds responses in the same encoding as the request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from hoptrace_collector.server.errors import RETRY_AFTER_S, RejectedError
from hoptrace_collector.server.ingest import RequestBuffers

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
_BODY_TIMEOUT_S = 30
_DRAIN_TIMEOUT_S = 5
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    503: {"Retry-After": str(RETRY_AFTER_S)},
}


def media_type(request: Request) -> str:
    declared = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    return PROTOBUF if declared == "application/protobuf" else declared


def reply(request: Request, message: Message, status: int = 200) -> Response:
    if media_type(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, _HEADERS.get(status), PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, _HEADERS.get(status), JSON)


async def reject(request: Request, rejection: RejectedError) -> Response:
    # Drain the body first, or a client that is still sending would see a broken connection instead
    # of the response.
    with suppress(TimeoutError, ClientDisconnect, RuntimeError):
        async with asyncio.timeout(_DRAIN_TIMEOUT_S):
            async for _ in request.stream():
                pass
    status = status_pb2.Status(code=rejection.grpc_code, message=str(rejection))
    return reply(request, status, rejection.status)


@asynccontextmanager
async def read_body(request: Request, buffers: RequestBuffers) -> AsyncIterator[bytearray]:
    with buffers.allocate() as body:
        try:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                async for chunk in request.stream():
                    buffers.extend(body, chunk)
        except TimeoutError:
            raise RejectedError(503, f"the body took over {_BODY_TIMEOUT_S} s to arrive") from None
        except ClientDisconnect:
            raise RejectedError(
                400, "the client disconnected before the request was complete"
            ) from None
        yield body
