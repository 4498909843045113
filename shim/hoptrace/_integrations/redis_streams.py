"""Traces the entries of Redis Streams, as messages whose headers are extra fields."""

import functools
from typing import Any, TypeVar

from opentelemetry import trace

from hoptrace._guard import Guard
from hoptrace._messaging.batch import Batch, Entries
from hoptrace._messaging.messages import ReceiveAttempt, start_send
from hoptrace._messaging.sent_messages import SendRecord, SentMessages
from hoptrace._protocol import headers as _headers
from hoptrace._state.access_spans import key_text
from hoptrace._tracing import spans
from hoptrace._tracing.proxy import Interception, MethodCall, intercept

Client = TypeVar("Client")
Message = tuple[object, dict[str, str] | None]
_GUARD = Guard("trace a Redis stream")
_RECEIVING = ("xread", "xreadgroup", "xclaim", "xautoclaim")
_BROWSING = ("xrange", "xrevrange")
# Lets `dead_letter` find the headers of an entry that was received without them.
_received = SentMessages()


def instrument_redis_streams(client: Client) -> Client:
    """Trace the stream entries that a `redis` or `redis.asyncio` client adds and reads.

    It returns the same client. What an agent does with an entry belongs to that entry's run.
    """
    redis: Any = client
    if not hasattr(redis, "xadd"):
        raise TypeError(f"instrument_redis_streams needs a Redis client, not {client!r}")
    if "xadd" in vars(redis):
        return client
    redis.xadd = intercept(redis.xadd, _add)
    for name in (*_RECEIVING, *_BROWSING):
        setattr(
            redis, name, intercept(getattr(redis, name), _read if name in _RECEIVING else _browse)
        )
    new_pipeline = redis.pipeline

    @functools.wraps(new_pipeline)
    def pipeline(*args: Any, **kwargs: Any) -> Any:
        pipeline = new_pipeline(*args, **kwargs)
        pipeline.xadd = intercept(pipeline.xadd, _add)
        return pipeline

    redis.pipeline = pipeline
    return client


def _add(call: MethodCall) -> Interception:
    span: trace.Span = trace.INVALID_SPAN
    with _GUARD:
        fields = call.named.get("fields")
        if isinstance(fields, dict) and fields and spans.in_trace() and not _header_keys(fields):
            span, headers = start_send(fields, None, key_text(call.named.get("name")))
            call.named["fields"] = {**fields, **headers}
    try:
        entry_id = yield call.arguments()
    except BaseException as error:
        spans.end(span, error)
        raise
    spans.end(span)
    return entry_id


def _browse(call: MethodCall) -> Interception:
    reply = yield call.arguments()
    with _GUARD:
        for _, fields in filter(_is_entry, reply):
            _take_headers(fields)
    return reply


def _read(call: MethodCall) -> Interception:
    attempt = ReceiveAttempt(blocks=call.named.get("block") is not None)
    batch = Batch()
    try:
        reply = yield call.arguments()
    except BaseException as error:
        attempt.failed(error)
        raise
    with _GUARD:
        messages: list[Message] = []
        one_by_one = _with_entries(reply, messages, batch)
        origins = (_headers.parse(headers) for _, headers in messages)
        if len({origin and origin.span.trace_id for origin in origins}) > 1:
            attempt.succeeded([])
            return one_by_one
        attempt.succeeded(messages)
    return reply


def _with_entries(reply: Any, messages: list[Message], batch: Batch) -> Any:
    """Collect a reply's messages, and return a copy in which each list of entries is `Entries`.

    The nesting of a reply depends on the command, the protocol and the client's version.
    """
    if isinstance(reply, dict):
        return {stream: _with_entries(each, messages, batch) for stream, each in reply.items()}
    if type(reply) not in (list, tuple):
        return reply
    if not any(map(_is_entry, reply)):
        return type(reply)(_with_entries(each, messages, batch) for each in reply)
    for _, fields, *_ in filter(_is_entry, reply):
        headers = batch.headers[id(fields)] = _take_headers(fields)
        if headers:
            _received.add(fields, SendRecord(headers, None, received_by={None}))
        messages.append((fields, headers))
    return Entries(reply, batch)


def _is_entry(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) >= 2 and isinstance(value[1], dict)


def _header_keys(fields: dict[Any, Any]) -> list[Any]:
    return [key for key in fields if key_text(key) in _headers.NAMES]


def _take_headers(fields: dict[Any, Any]) -> dict[str, str] | None:
    """Return an entry's headers. Remove them, unless another library has added them."""
    headers = {key_text(key): key_text(fields[key]) for key in _header_keys(fields)}
    if "traceparent" in headers and "hoptrace" in headers:
        for key in _header_keys(fields):
            del fields[key]
    return headers or None
