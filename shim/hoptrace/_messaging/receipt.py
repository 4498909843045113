"""Which run and turn a received message's work goes in."""

import time

from opentelemetry import context, trace

from hoptrace._protocol import semconv
from hoptrace._protocol.headers import Origin
from hoptrace._tracing import spans, turns
from hoptrace._tracing.turns import Place, Turn


def place_here() -> Place:
    """A new place, made current, that stands where the caller stands."""
    before, span = turns.current_place(), trace.get_current_span()
    turn = before.turn if before else None
    if before is not None and span is before:  # type: ignore[comparison-overlap]
        # Outside an agent, the previous message's work ends here.
        place = Place(turn, before.span if turn else before.ambient)
    else:
        place = Place(turn, None if turn and span is turn.span else span)
    place.lane = spans.lane()
    if before is not None and before.lane == place.lane:
        place.taken = before.taken
    context.attach(place.context())
    return place


class Arrival:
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
    ) -> None:
        self._place = place
        self._origins = origins
        self._operation = operation
        self._details: spans.Attributes = {}
        self._opened: Turn | None = None
        self._source = origins[0].span
        self._is_batch = any(origin.span.trace_id != self._source.trace_id for origin in origins)
        if place.turn is None:
            self._outside_any_agent(began_ns)
        else:
            self._within(place.turn, began_ns)

    def end_block(self, error: BaseException | None) -> None:
        job = self._opened
        if job and self.innermost is not self.receipt:
            job.pause(error)
        spans.end(self.receipt, error)
        if job:
            job.pause(error)
            job.home.excused = error
            # An agent with one message may go on with it. One that has had several is a worker.
            if job.home.jobs > 1:
                go_home_if_done(self._place)
        elif self._place.turn is None:
            self._place.span = self._place.ambient

    def _outside_any_agent(self, began_ns: int | None) -> None:
        ambient = self._place.get_span_context()
        if self._is_batch or ambient.trace_id == self._source.trace_id:
            self._start(ambient, began_ns)
            return
        self._start(self._source)
        # A reply to whoever began the run is not a job: what they do next is no part of it.
        if not spans.began_here(self._source.trace_id):
            self._place.span = self.receipt

    def _within(self, turn: Turn, asked_ns: int | None) -> None:
        place = self._place
        last = turn.home.last_job
        known = (turn, turn.home, *([last] if last and last.lane == place.lane else []))
        target = turn.home if self._is_batch else next(filter(self._is_for, known), None)
        if target is not turn:
            if not place.is_guest:
                turn.leave()
            place.span = None
        if target is None:
            self._start(self._source)
            place.turn = self._opened = turn.start_job(self.receipt.get_span_context(), place.lane)
            self.innermost = place.turn.span
            return
        place.turn = target
        if place.is_guest:
            self._details[semconv.MESSAGE_CARRIED] = True
        else:
            if not target.is_open and target is not target.home:
                self._opened = target
            began_ns = target.end_wait()
            target.resume(began_ns or time.time_ns())
            asked_ns = asked_ns and began_ns
        self._start(place.get_span_context(), asked_ns)
        target.steps += 1  # It has had a message of its own, so it is no idle worker.
        target.steps_at_receipt = target.steps

    def _is_for(self, turn: Turn) -> bool:
        return turn.first_span.trace_id == self._source.trace_id

    def _start(self, parent: trace.SpanContext, at_ns: int | None = None) -> None:
        destination = self._origins[0].destination
        is_block = self._operation == "process"
        self.receipt = self.innermost = spans.start(
            span_name(self._operation, destination),
            messaging(self._operation, destination) | self._details,
            spans.under(parent),
            kind=trace.SpanKind.CONSUMER if is_block else trace.SpanKind.CLIENT,
            links=[origin.link for origin in self._origins],
            at_ns=at_ns,
        )
        if not is_block:
            spans.end(self.receipt)


def go_home_if_done(place: Place) -> None:
    """Leave a job that has been worked on. One that has not is still gathering its messages."""
    turn = place.turn
    if turn and turn is not turn.home and turn.has_worked and not place.is_guest:
        turn.pause()
        place.turn, place.span = turn.home, None


def messaging(operation: str, destination: str | None) -> spans.Attributes:
    attributes = {semconv.MESSAGING_SYSTEM: "hoptrace", semconv.MESSAGING_OPERATION: operation}
    if destination:
        attributes[semconv.DESTINATION] = destination
    return attributes


def span_name(operation: str, destination: str | None) -> str:
    return f"{operation} {destination}" if destination else operation
