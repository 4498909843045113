"""Sending and receiving: what every kind of transport is traced with."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace

from hoptrace._capture import contracts
from hoptrace._capture.serialize import capture, clean, encodable
from hoptrace._guard import Guard
from hoptrace._messaging import message_fields
from hoptrace._messaging.receipt import Arrival, go_home_if_done, messaging, place_here, span_name
from hoptrace._protocol import headers as _headers
from hoptrace._protocol import semconv
from hoptrace._protocol.headers import Origin
from hoptrace._tracing import spans, turns
from hoptrace._tracing.turns import Place

Headers = Mapping[Any, Any] | str | bytes
_SENDING = Guard("trace a message")
_RECEIVING = Guard("trace a receipt")
_MAX_TAKEN = 256


@contextmanager
def send(
    payload: object = None, *, to: str | None = None, topic: str | None = None
) -> Iterator[dict[str, str]]:
    """Trace a message. Put the headers in it, and hand it to the transport within the block.

    `to` names the agent that it is meant for, `topic` the queue or topic that it goes through.
    An exception in the block marks the message as failed.
    """
    span: trace.Span = trace.INVALID_SPAN
    headers: dict[str, str] = {}
    with _SENDING:
        span, headers = start_send(payload, to, topic)
    with spans.current(span):
        yield headers


def start_send(
    payload: object, to: object, topic: object, details: Mapping[str, Any] | None = None
) -> tuple[trace.Span, dict[str, str]]:
    destination = encodable(str(topic or to)) if topic or to else None
    attributes = messaging("send", destination) | turns.owner() | capture(semconv.INPUT, payload)
    attributes |= {**message_fields.labels(payload), **(details or {})}
    if (size := attributes.get(semconv.INPUT + semconv.SIZE)) is not None:
        attributes[semconv.MESSAGE_SIZE] = size
    if to:
        attributes[semconv.MESSAGE_TO] = encodable(str(to))
    span = spans.start(span_name("send", destination), attributes, kind=trace.SpanKind.PRODUCER)
    return span, _headers.write(span, attributes.get(semconv.AGENT_NAME), destination, size)


def delivered(headers: Headers | None) -> None:
    """For a relay: the message has been passed on, unread, with its headers as they were."""
    _settle(headers, "delivered", None)


def dead_letter(headers: Headers | None, reason: str | None = None) -> None:
    """The message has been given up on. That fails its run, unless it is read after all."""
    _settle(headers, "failed", reason)


def _settle(headers: Headers | None, status: str, reason: str | None) -> None:
    with _RECEIVING:
        if origin := _headers.read(headers):
            attributes = messaging("settle", origin.destination) | {semconv.MESSAGE_STATUS: status}
            if reason:
                attributes[semconv.MESSAGE_REASON] = clean(str(reason))
            name = span_name(
                "relay" if status == "delivered" else "dead-letter", origin.destination
            )
            spans.end(spans.start(name, attributes, spans.under(origin.span), links=[origin.link]))


@contextmanager
def receive(headers: Headers | Iterable[Headers] | None) -> Iterator[None]:
    """Trace the handling of a message: inside the receiving agent, or around the call to it.

    The block's work goes in the message's run. Given the headers of several messages, it is a
    batch: if they come from different runs, the work stays in the receiver's own. Headers may be
    any mapping, such as an HTTP request's or a Redis entry's fields, or its JSON text.
    """
    arrival: Arrival | None = None
    with _RECEIVING:
        batch: Any = _headers.batch(headers)
        place = place_here()
        if origins := [origin for each in batch if (origin := _headers.read(each))]:
            arrival = Arrival(place, origins, "process")
        else:
            go_home_if_done(place)
    if arrival is None:
        yield
        return
    outside = context.get_current()
    context.attach(turns.enter(Place(place.turn), arrival.innermost))
    failure: BaseException | None = None
    try:
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        context.attach(outside)
        with _RECEIVING:
            arrival.end_block(failure)


class Wait:
    """One attempt to take messages from a queue or mailbox. Make it in the caller's own context."""

    def __init__(self, blocks: bool) -> None:
        self._blocks = blocks
        self._began_ns = time.time_ns()
        self._place = Place(None, trace.INVALID_SPAN)
        with _RECEIVING:
            self._place = place_here()
            if self._place.turn and not self._place.is_guest:
                self._place.turn.begin_wait()

    def failed(self, error: BaseException) -> None:
        with _RECEIVING:
            if self._place.turn:
                self._place.turn.home.excused = error
            # An agent may glance at its inbox in mid-job, but it does not wait there for nothing.
            self._got_nothing(ends_job=self._blocks)

    def took(self, messages: list[tuple[object, Headers | None]]) -> None:
        with _RECEIVING:
            place = self._place
            traced = [(item, o) for item, headers in messages if (o := _headers.read(headers))]
            if not traced:
                self._got_nothing(ends_job=bool(messages) or self._blocks)
            elif place.turn is None:
                # Each may be meant for a call of its own, in its own run.
                for item, origin in traced:
                    place.span = place.ambient
                    self._arrive([(item, origin)])
                if len(traced) > 1:
                    place.span = place.ambient
            else:
                self._arrive(traced)

    def _arrive(self, messages: list[tuple[object, Origin]]) -> None:
        place = self._place
        accepts = place.turn.home.accepts if place.turn else None
        breaches = (contracts.breach(semconv.INPUT, accepts, item) for item, _ in messages)
        origins = [origin.marked(b) for (_, origin), b in zip(messages, breaches, strict=True)]
        receipt = Arrival(place, origins, "receive", self._began_ns).receipt.get_span_context()
        if place.turn is None or place.is_guest:
            place.taken += [(item, origin.link, receipt) for item, origin in messages]
            del place.taken[:-_MAX_TAKEN]

    def _got_nothing(self, ends_job: bool) -> None:
        if self._place.turn and not self._place.is_guest:
            self._place.turn.wait_in_vain()
            if ends_job:
                go_home_if_done(self._place)
