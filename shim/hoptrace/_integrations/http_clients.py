"""Watches the common HTTP clients for requests to a model, and passes their responses on.

Other requests cost one look at their method and path. Nothing is sent, changed or read early.
"""

import re
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

import wrapt
from opentelemetry import trace

from hoptrace._guard import Guard
from hoptrace._integrations.exchange import Exchange

_GUARD = Guard("look at an HTTP request")
# Paths that name their model, and those that need one in the request's body.
_PATH_WITH_MODEL = re.compile(
    r"/models/([^/:]+):((stream)?([gG]enerateContent|[rR]awPredict)|(batchE|e)mbedContents?|predict)\Z"
    r"|/model/(.+)/(converse|invoke)[\w-]*\Z|/deployments/([^/]+)/(chat/)?(completions|embeddings)\Z"
)
_MODEL_PATH = re.compile(
    r"/(completions|responses(/compact)?|embeddings|decisions|batches|interactions|videos"
    r"|images/\w+|audio/(speech|transcriptions|translations)|v1/(messages|complete)"
    r"|(v\d|api)/(chat|generate|embed|rerank|ocr))/?\Z"
)
_LOOKUP_PATH = re.compile(
    r"/(responses/resp_[\w-]+|v1\w*/interactions/[\w-]+|batches/(batch_[\w-]+|msgbatch_[\w-]+/results))\Z"
)
_MODEL_IN_BODY = re.compile(rb'(?<!\\)"model"\s*:\s*"([^"\\]{1,200})"')
_PRODUCT = re.compile(r"[\w.-]{1,40}")
_is_sending: ContextVar[bool] = ContextVar("hoptrace is sending", default=False)
_streams: "weakref.WeakKeyDictionary[Any, Exchange]" = weakref.WeakKeyDictionary()
_being_read: "weakref.WeakSet[Any]" = weakref.WeakSet()


def instrument() -> None:
    patches: dict[str, Callable[[Any], None]] = {
        "httpx": _patch_httpx,
        "httpx2": _patch_httpx,
        "requests": _patch_requests,
        "aiohttp": _patch_aiohttp,
        "urllib.request": _patch_urllib,
    }
    for name, patch in patches.items():
        wrapt.register_post_import_hook(_guarded(patch), name)


def _guarded(patch: Callable[[Any], None]) -> Callable[[Any], None]:
    def apply(module: Any) -> None:
        with Guard(f"watch {module.__name__} for model requests"):
            patch(module)

    return apply


@contextmanager
def sending() -> Iterator[None]:
    """Hide a request from the HTTP clients below the one that follows it."""
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)


def _exchange_for(
    method: str, url: object, headers: Mapping[str, str] | None, body: Callable[[], object]
) -> Exchange | None:
    method = method.upper()
    if method not in ("POST", "GET") or _is_sending.get():
        return None
    path = str(url).partition("?")[0]
    if method == "GET":
        is_lookup = _LOOKUP_PATH.search(path)
        exchange = Exchange(path, None, None, is_lookup=True) if is_lookup else None
        return exchange if exchange and exchange.is_wanted else None
    named = _PATH_WITH_MODEL.search(path)
    if not (named or _MODEL_PATH.search(path)):
        return None
    model = unquote(named[1] or named[6] or named[8]) if named else _model_in(body())
    agent = _PRODUCT.match(
        (headers or {}).get("User-Agent") or (headers or {}).get("user-agent") or ""
    )
    client = None if path.endswith("/messages/batches") else agent[0] if agent else "an HTTP client"
    exchange = Exchange(path, model, client)
    is_in_trace = trace.get_current_span().get_span_context().is_valid
    return (
        exchange
        if exchange.is_wanted and (not exchange.is_untraced or (model and is_in_trace))
        else None
    )


def _model_in(body: object) -> str | None:
    if isinstance(body, dict):
        return model[:200] if isinstance(model := body.get("model"), str) else None
    data = body.encode(errors="replace") if isinstance(body, str) else body
    match = _MODEL_IN_BODY.search(data) if isinstance(data, bytes) else None
    return match[1].decode(errors="replace") if match else None


def _received(exchange: Exchange, response: Any, status: int, body: bytes | None) -> None:
    """Follow a response. `body` is None if it has yet to be read."""
    if 200 <= status < 300:
        with _GUARD:
            exchange.begin(response.headers.get("Content-Type") or "application/json")
            if body is None:
                _streams[response] = exchange
                weakref.finalize(response, exchange.finish)
            else:
                exchange.add_bytes(body)
                exchange.finish()


def _patch_httpx(module: Any) -> None:
    def start(request: Any, **_: object) -> Exchange | None:
        with _GUARD:
            return _exchange_for(
                request.method,
                request.url,
                request.headers,
                lambda: getattr(request, "_content", b""),
            )
        return None

    def send(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        if (exchange := start(args[0] if args else kwargs.get("request"))) is None:
            return wrapped(*args, **kwargs)
        with sending():
            response = wrapped(*args, **kwargs)
        _received(exchange, response, response.status_code, getattr(response, "_content", None))
        return response

    async def async_send(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        if (exchange := start(args[0] if args else kwargs.get("request"))) is None:
            return await wrapped(*args, **kwargs)
        with sending():
            response = await wrapped(*args, **kwargs)
        _received(exchange, response, response.status_code, getattr(response, "_content", None))
        return response

    wrapt.wrap_function_wrapper(module, "Client.send", send)
    wrapt.wrap_function_wrapper(module, "AsyncClient.send", async_send)
    wrapt.wrap_function_wrapper(module, "Response.iter_bytes", _iterate)
    wrapt.wrap_function_wrapper(module, "Response.aiter_bytes", _async_iterate)
    wrapt.wrap_function_wrapper(module, "Response.close", _close)
    wrapt.wrap_function_wrapper(module, "Response.aclose", _close)


def _iterate(wrapped: Any, response: Any, args: Any, kwargs: Any) -> Any:
    chunks = wrapped(*args, **kwargs)
    exchange = _streams.get(response)

    def observed(exchange: Exchange) -> Iterator[Any]:
        try:
            _being_read.add(response)
            for chunk in chunks:
                exchange.add_bytes(chunk.encode() if isinstance(chunk, str) else chunk)
                _being_read.discard(response)
                yield chunk
                _being_read.add(response)
        finally:
            _streams.pop(response, None)
            exchange.finish()
            chunks.close()

    return observed(exchange) if exchange else chunks


def _async_iterate(wrapped: Any, response: Any, args: Any, kwargs: Any) -> Any:
    chunks = wrapped(*args, **kwargs)
    exchange = _streams.get(response)

    async def observed(exchange: Exchange) -> AsyncIterator[bytes]:
        try:
            _being_read.add(response)
            async for chunk in chunks:
                exchange.add_bytes(chunk)
                _being_read.discard(response)
                yield chunk
                _being_read.add(response)
        finally:
            _streams.pop(response, None)
            exchange.finish()
            await chunks.aclose()

    return observed(exchange) if exchange else chunks


def _close(wrapped: Any, response: Any, args: Any, kwargs: Any) -> Any:
    # A response closes itself before it yields its last bytes.
    if response not in _being_read and (exchange := _streams.pop(response, None)):
        exchange.finish()
    return wrapped(*args, **kwargs)


def _patch_requests(module: Any) -> None:
    def send(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        exchange = None
        with _GUARD:
            request = args[0] if args else kwargs["request"]
            exchange = _exchange_for(
                request.method, request.url, request.headers, lambda: request.body
            )
        if exchange is None:
            return wrapped(*args, **kwargs)
        with sending():
            response = wrapped(*args, **kwargs)
        body = None if kwargs.get("stream") else response.content
        _received(exchange, response, response.status_code, body)
        return response

    wrapt.wrap_function_wrapper(module, "Session.send", send)
    wrapt.wrap_function_wrapper(module, "Response.iter_content", _iterate)
    wrapt.wrap_function_wrapper(module, "Response.close", _close)


def _patch_aiohttp(module: Any) -> None:
    async def request(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        exchange = None
        with _GUARD:
            named = dict(zip(("method", "str_or_url"), args, strict=False)) | kwargs
            method, url = named["method"], named["str_or_url"]
            body = kwargs.get("json") or kwargs.get("data")
            exchange = _exchange_for(method, url, kwargs.get("headers"), lambda: body)
        response = await wrapped(*args, **kwargs)
        # The chunks of a stream are read past the response, so its span keeps its own counts.
        if exchange and (exchange.is_untraced or response.content_type == "application/json"):
            _received(exchange, response, response.status, None)
        return response

    async def read(wrapped: Any, response: Any, args: Any, kwargs: Any) -> Any:
        exchange = _streams.pop(response, None)
        body = await wrapped(*args, **kwargs)
        if exchange:
            exchange.add_bytes(body)
            exchange.finish()
        return body

    wrapt.wrap_function_wrapper(module, "ClientSession._request", request)
    wrapt.wrap_function_wrapper(module, "ClientResponse.read", read)
    wrapt.wrap_function_wrapper(module, "ClientResponse.release", _close)


def _patch_urllib(module: Any) -> None:
    def do_open(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        exchange = None
        with _GUARD:
            request = args[1]
            headers = {"User-Agent": request.get_header("User-agent", "")}
            exchange = _exchange_for(
                request.get_method(), request.full_url, headers, lambda: request.data
            )
        response = wrapped(*args, **kwargs)
        if exchange and exchange.is_untraced:  # It is noticed, but its body is not followed.
            _received(exchange, response, response.status, b"")
        return response

    wrapt.wrap_function_wrapper(module, "AbstractHTTPHandler.do_open", do_open)
