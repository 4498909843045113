"""Reading a request's body, and answering in its encoding."""

import zlib

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from starlette.requests import Request
from starlette.responses import Response

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
MAX_BODY_BYTES = 64 * 2**20

_CODES = {
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}
_WINDOWS = {"gzip": 16 + zlib.MAX_WBITS, "x-gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def reply(request: Request, message: Message, status: int = 200) -> Response:
    # Exporters give up at once on a wait that is longer than their deadline.
    headers = {"Retry-After": "1"} if status == 503 else None
    if media_type(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, headers, PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, JSON)


def refusal(request: Request, status: int, text: str) -> Response:
    code = _CODES.get(status, code_pb2.INVALID_ARGUMENT)
    return reply(request, status_pb2.Status(code=code, message=text), status)


async def read_body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > MAX_BODY_BYTES:
            raise _too_large()
        chunks.append(chunk)
    return b"".join(chunks)


def decompress(body: bytes, encoding: str) -> bytes:
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in _WINDOWS:
        raise RefusedError(
            415, f"Content-Encoding {encoding!r} is not supported; use gzip, or none"
        )
    plain = bytearray()
    while body:  # A gzip body may have several members.
        stream = zlib.decompressobj(_WINDOWS[encoding])
        try:
            plain += stream.decompress(body, MAX_BODY_BYTES + 1 - len(plain))
        except zlib.error as error:
            raise RefusedError(400, f"the body is not valid {encoding} ({error})") from None
        if len(plain) > MAX_BODY_BYTES:
            raise _too_large()
        if not stream.eof:
            raise RefusedError(400, f"the {encoding} body is cut off")
        body = stream.unused_data
    return bytes(plain)


def _too_large() -> RefusedError:
    return RefusedError(
        413, f"the request is over {MAX_BODY_BYTES >> 20} MiB; send smaller batches"
    )
