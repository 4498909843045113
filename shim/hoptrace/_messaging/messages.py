"""`send` and `receive`, on which the tracing of every transport is built."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace

from hoptrace import _settings
from hoptrace._capture import contracts
from hoptrace._capture.serialize import capture, encodable, sanitize
from hoptrace._guard import Guard
from hoptrace._messaging import message_fields, sent_messages
from hoptrace._messaging.receipt import (
    Receipt,
    attach_new_cursor,
    leave_job_if_done,
    messaging_attributes,
    span_name,
)
from hoptrace._protocol import headers as _headers
from hoptrace._protocol import semconv
from hoptrace._protocol.headers import MessageOrigin
from hoptrace._tracing import spans, turns
from hoptrace._tracing.turns import Cursor, ReceivedItem

Headers = Mapping[Any, Any] | str | bytes
_SEND_GUARD = Guard("trace a message")
_RECEIVE_GUARD = Guard("trace a receipt")
_MAX_RECEIVED_ITEMS = 256


@contextmanager
def send(
    payload: object = None,
    *,
    to: str | None = None,
    topic: str | None = None,
    sender: str | None = None,
) -> Iterator[dict[str, str]]:
    """Trace a message. Inside the block, add the headers to it and pass it to the transport.

    `to` names the agent that it is meant for, `topic` the queue or topic that it goes through.
    `sender` names the agent that it is from, if an orchestrator sends it on that agent's behalf.
    An exception in the block marks the message as failed.
    """
    span: trace.Span = trace.INVALID_SPAN
    headers: dict[str, str] = {}
    with _SEND_GUARD:
        span, headers = start_send(payload, to, topic, sender=sender)
    with spans.use(span):
        yield headers


def start_send(
    payload: object,
    to: object,
    topic: object,
    extra_attributes: Mapping[str, Any] | None = None,
    sender: str | None = None,
) -> tuple[trace.Span, dict[str, str]]:
    """Start the span of a send. Return the span, which the caller must end, and the headers."""
    destination = encodable(str(topic or to)) if topic or to else None
    attributes = (
        messaging_attributes("send", destination)
        | turns.owner_attributes()
        | capture(semconv.INPUT, payload)
    )
    attributes |= {**message_fields.label_attributes(payload), **(extra_attributes or {})}
    if (size := attributes.get(semconv.INPUT + semconv.SIZE)) is not None:
        attributes[semconv.MESSAGE_SIZE] = size
    if to:
        attributes[semconv.MESSAGE_TO] = encodable(str(to))
    if sender:
        attributes[semconv.MESSAGE_FROM] = attributes[semconv.AGENT_NAME] = encodable(str(sender))
    span = spans.start(span_name("send", destination), attributes, kind=trace.SpanKind.PRODUCER)
    return span, _headers.build(span, attributes.get(semconv.AGENT_NAME), destination, size)


def delivered(headers: Headers | None) -> None:
    """Record that a relay has passed the message on, unread and with its headers unchanged."""
    _record_status(headers, "delivered", None)


def dead_letter(headers: object, reason: object = None) -> None:
    """Record that a message was dead-lettered. This fails its run, unless it is read later.

    Pass the message's headers or, if it came through a `Bus` or an instrumented Redis stream, the
    message itself.
    """
    with _RECEIVE_GUARD:
        found: Any = headers if _has_headers(headers) else sent_messages.find(headers)
        _record_status(found, "failed", reason)


def _has_headers(value: object) -> bool:
    try:
        return _headers.parse(value) is not None
    except (ValueError, AttributeError):
        return False


def _record_status(headers: Headers | None, status: str, reason: object) -> None:
    with _RECEIVE_GUARD:
        if origin := _headers.parse(headers):
            attributes = messaging_attributes("settle", origin.destination)
            attributes[semconv.MESSAGE_STATUS] = status
            if reason and _settings.current.capture_content:
                attributes[semconv.MESSAGE_REASON] = sanitize(str(reason))
            operation = "relay" if status == "delivered" else "dead-letter"
            name = span_name(operation, origin.destination)
            parent = spans.parent_context(origin.span)
            spans.end(spans.start(name, attributes, parent, links=[origin.link]))


@contextmanager
def receive(headers: Headers | Iterable[Headers] | None) -> Iterator[None]:
    """Trace the handling of a message: inside the receiving agent, or around the call to it.

    The block's work belongs to the message's run. Pass a list of headers to handle a batch: if the
    messages come from different runs, the work stays in the receiver's run. Headers may be any
    mapping, such as an HTTP request's headers or a Redis entry's fields, or its JSON text.
    """
    receipt: Receipt | None = None
    with _RECEIVE_GUARD:
        batch: Any = _headers.per_message(headers)
        cursor = attach_new_cursor()
        if origins := [origin for entry in batch if (origin := _headers.parse(entry))]:
            receipt = Receipt(cursor, origins, "process")
        else:
            leave_job_if_done(cursor)
    if receipt is None:
        yield
        return
    previous = context.get_current()
    context.attach(turns.context_with(Cursor(cursor.turn), receipt.block_span))
    failure: BaseException | None = None
    try:
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        context.attach(previous)
        with _RECEIVE_GUARD:
            receipt.end_block(failure)


class ReceiveAttempt:
    """One attempt to get messages from a queue or mailbox.

    Create it in the caller's context before the attempt, then call `succeeded` or `failed`.
    """

    def __init__(self, blocks: bool) -> None:
        self._blocks = blocks
        self._began_ns = time.time_ns()
        self._cursor = Cursor(None, trace.INVALID_SPAN)
        with _RECEIVE_GUARD:
            self._cursor = attach_new_cursor()
            if self._cursor.turn and not self._cursor.in_helper_thread:
                self._cursor.turn.begin_wait()

    def failed(self, error: BaseException) -> None:
        """Record that the attempt raised, for example because it timed out."""
        with _RECEIVE_GUARD:
            if self._cursor.turn:
                self._cursor.turn.initial.ignored_error = error
            # An agent may poll its inbox in the middle of a job, but a blocking wait ends the job.
            self._record_no_receipt(ends_job=self._blocks)

    def succeeded(self, messages: Sequence[tuple[object, Headers | None]]) -> None:
        """Record the items that the attempt returned, each with its headers if it has any."""
        with _RECEIVE_GUARD:
            cursor = self._cursor
            traced_messages = [
                (item, origin) for item, headers in messages if (origin := _headers.parse(headers))
            ]
            if not traced_messages:
                self._record_no_receipt(ends_job=bool(messages) or self._blocks)
            elif cursor.turn is None:
                # Each message may be passed to a separate agent call, in a separate run.
                for item, origin in traced_messages:
                    cursor.span = cursor.original_span
                    self._record_receipt([(item, origin)])
                if len(traced_messages) > 1:
                    cursor.span = cursor.original_span
            else:
                self._record_receipt(traced_messages)

    def _record_receipt(self, messages: list[tuple[object, MessageOrigin]]) -> None:
        cursor = self._cursor
        accepts = cursor.turn.initial.accepts if cursor.turn else None
        origins = [
            origin.with_link_attributes(contracts.check(semconv.INPUT, accepts, item))
            for item, origin in messages
        ]
        receipt = Receipt(cursor, origins, "receive", self._began_ns).span.get_span_context()
        if cursor.turn is None or cursor.in_helper_thread:
            cursor.received += [
                ReceivedItem(item, origin.link, receipt) for item, origin in messages
            ]
            del cursor.received[:-_MAX_RECEIVED_ITEMS]

    def _record_no_receipt(self, ends_job: bool) -> None:
        if self._cursor.turn and not self._cursor.in_helper_thread:
            self._cursor.turn.extend_wait()
            if ends_job:
                leave_job_if_done(self._cursor)
