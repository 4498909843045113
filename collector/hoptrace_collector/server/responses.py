"""Reading a request's body, and answering in its encoding."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from hoptrace_collector.server.errors import RETRY_AFTER_S, RefusedError
from hoptrace_collector.server.ingest import Room

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
_BODY_S = 30
_DISCARD_S = 5
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    503: {"Retry-After": str(RETRY_AFTER_S)},
}


def media_type(request: Request) -> str:
    given = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    return PROTOBUF if given == "application/protobuf" else given


def reply(request: Request, message: Message, status: int = 200) -> Response:
    if media_type(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, _HEADERS.get(status), PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, _HEADERS.get(status), JSON)


async def refuse(request: Request, refusal: RefusedError) -> Response:
    # A client that is still sending would see a broken connection, and not the answer.
    with suppress(TimeoutError, ClientDisconnect, RuntimeError):
        async with asyncio.timeout(_DISCARD_S):
            async for _ in request.stream():
                pass
    status = status_pb2.Status(code=refusal.code, message=str(refusal))
    return reply(request, status, refusal.status)


@asynccontextmanager
async def body_of(request: Request, room: Room) -> AsyncIterator[bytearray]:
    with room.entered() as body:
        try:
            async with asyncio.timeout(_BODY_S):
                async for chunk in request.stream():
                    room.extend(body, chunk)
        except TimeoutError:
            raise RefusedError(503, f"the body took over {_BODY_S} s to come") from None
        except ClientDisconnect:
            raise RefusedError(400, "the request was cut off") from None
        yield body
