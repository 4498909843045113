"""Sending and receiving: what every kind of transport is traced with."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace

from hoptrace import _contracts, _headers, _names, _spans, _turns
from hoptrace._capture import capture, encodable
from hoptrace._guard import Guard
from hoptrace._headers import Origin
from hoptrace._turns import Place, Turn

Headers = Mapping[Any, Any]
_SENDING = Guard("trace a message")
_RECEIVING = Guard("trace a receipt")
_MAX_TAKEN = 32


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
        destination = encodable(str(topic or to)) if topic or to else None
        attributes = (
            _messaging("send", destination) | _turns.owner() | capture(_names.INPUT, payload)
        )
        if (size := attributes.get(_names.INPUT + _names.SIZE)) is not None:
            attributes[_names.MESSAGE_SIZE] = size
        if to:
            attributes[_names.MESSAGE_TO] = encodable(str(to))
        span = _spans.start(_name("send", destination), attributes, kind=trace.SpanKind.PRODUCER)
        headers = _headers.write(span, attributes.get(_names.AGENT_NAME), destination, size)
    with _spans.current(span):
        yield headers


@contextmanager
def receive(headers: Headers | Iterable[Headers] | None) -> Iterator[None]:
    """Trace the handling of a message: inside the receiving agent, or around the call to it.

    The block's work goes in the message's run. Given the headers of several messages, it is a
    batch: if they come from different runs, the work stays in the receiver's own.
    """
    arrival: _Arrival | None = None
    with _RECEIVING:
        batch: Any = [headers] if headers is None or hasattr(headers, "items") else headers
        place = _place_here()
        if origins := [origin for each in batch if (origin := _headers.read(each))]:
            arrival = _Arrival(place, origins, "process")
        else:
            _go_home_if_done(place)
    if arrival is None:
        yield
        return
    outside = context.get_current()
    context.attach(_turns.enter(Place(place.turn), arrival.innermost))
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
    """One attempt to take an item from a queue. Make it in the caller's own context."""

    def __init__(self, blocks: bool) -> None:
        self._blocks = blocks
        self._began_ns = time.time_ns()
        self._place = Place(None, trace.INVALID_SPAN)
        with _RECEIVING:
            self._place = _place_here()
            if self._place.turn:
                self._place.turn.begin_wait()

    def failed(self, error: BaseException) -> None:
        if turn := self._place.turn:
            turn.home.excused = error
            turn.wait_in_vain()
            # An agent may glance at its inbox in mid-job, but it does not wait there for nothing.
            if self._blocks:
                _go_home_if_done(self._place)

    def took(self, item: object, headers: Headers | None) -> None:
        with _RECEIVING:
            place = self._place
            origin = _headers.read(headers)
            if origin is None:
                if place.turn:
                    place.turn.wait_in_vain()
                    _go_home_if_done(place)
                return
            accepts = place.turn.home.accepts if place.turn else None
            breach = _contracts.breach(_names.INPUT, accepts, item)
            arrival = _Arrival(place, [origin], "receive", self._began_ns, breach)
            if place.turn is None:
                place.taken.append((item, origin.link, arrival.receipt.get_span_context()))
                del place.taken[:-_MAX_TAKEN]


def _place_here() -> Place:
    """A new place, made current, that stands where the caller stands."""
    before, span = _turns.current_place(), trace.get_current_span()
    turn = before.turn if before else None
    if before is not None and span is before:  # type: ignore[comparison-overlap]
        # Outside an agent, the previous message's work ends here.
        place = Place(turn, before.span if turn else before.ambient)
    else:
        place = Place(turn, None if turn and span is turn.span else span)
    if before is not None and turn is None:
        place.taken = before.taken
    context.attach(place.context())
    return place


class _Arrival:
    """Starts a receipt's span in the right run, and moves the place there.

    A `receive` span covers the wait and ends at once. A `process` span covers the handling.
    """

    receipt: trace.Span
    innermost: trace.Span

    def __init__(
        self,
        place: Place,
        origins: list[Origin],
        operation: str,
        began_ns: int | None = None,
        details: _spans.Attributes | None = None,
    ) -> None:
        self._place = place
        self._origins = origins
        self._operation = operation
        self._details = details or {}
        self._opened: Turn | None = None
        self._source = origins[0].span
        self._is_batch = any(origin.span.trace_id != self._source.trace_id for origin in origins)
        if place.turn is None:
            self._outside_any_agent(began_ns)
        else:
            self._within(place.turn)

    def end_block(self, error: BaseException | None) -> None:
        job = self._opened
        if job and self.innermost is not self.receipt:
            job.pause(error)
        _spans.end(self.receipt, error)
        if job:
            job.pause(error)
            job.home.excused = error
            _go_home_if_done(self._place)
        elif self._place.turn is None:
            self._place.span = self._place.ambient

    def _outside_any_agent(self, began_ns: int | None) -> None:
        ambient = self._place.get_span_context()
        if self._is_batch or ambient.trace_id == self._source.trace_id:
            self._start(ambient, began_ns)
            return
        self._start(self._source)
        # A reply to whoever began the run is not a job: what they do next is no part of it.
        if not _spans.began_here(self._source.trace_id):
            self._place.span = self.receipt

    def _within(self, turn: Turn) -> None:
        place = self._place
        known = (t for t in (turn, turn.home, turn.home.last_job) if t)
        target = turn.home if self._is_batch else next(filter(self._is_for, known), None)
        if target is not turn:
            turn.leave()
            place.span = None
        if target is None:
            self._start(self._source)
            place.turn = self._opened = turn.start_job(self.receipt.get_span_context())
            self.innermost = place.turn.span
            return
        if not target.is_open and target is not target.home:
            self._opened = target
        began_ns = target.end_wait()
        target.resume(began_ns or time.time_ns())
        place.turn = target
        self._start(place.get_span_context(), began_ns if self._operation == "receive" else None)
        target.steps += 1  # It has had a message of its own, so it is no idle worker.
        target.steps_at_receipt = target.steps

    def _is_for(self, turn: Turn) -> bool:
        return turn.first_span.trace_id == self._source.trace_id

    def _start(self, parent: trace.SpanContext, at_ns: int | None = None) -> None:
        destination = self._origins[0].destination
        is_block = self._operation == "process"
        self.receipt = self.innermost = _spans.start(
            _name(self._operation, destination),
            _messaging(self._operation, destination) | self._details,
            _spans.under(parent),
            kind=trace.SpanKind.CONSUMER if is_block else trace.SpanKind.CLIENT,
            links=[origin.link for origin in self._origins],
            at_ns=at_ns,
        )
        if not is_block:
            _spans.end(self.receipt)


def _go_home_if_done(place: Place) -> None:
    """Leave a job that has been worked on. One that has not is still gathering its messages."""
    turn = place.turn
    if turn is not None and turn is not turn.home and turn.has_worked:
        turn.pause()
        place.turn, place.span = turn.home, None


def _messaging(operation: str, destination: str | None) -> _spans.Attributes:
    attributes = {_names.MESSAGING_SYSTEM: "hoptrace", _names.MESSAGING_OPERATION: operation}
    if destination:
        attributes[_names.DESTINATION] = destination
    return attributes


def _name(operation: str, destination: str | None) -> str:
    return f"{operation} {destination}" if destination else operation
