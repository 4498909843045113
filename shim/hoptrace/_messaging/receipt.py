"""Records the receipt of messages, and decides which run and turn the work on them belongs to.

`hoptrace._tracing.turns` defines the terms initial turn, job and cursor.
"""

import time

from opentelemetry import context, trace

from hoptrace._protocol import semconv
from hoptrace._protocol.headers import MessageOrigin
from hoptrace._tracing import spans, turns
from hoptrace._tracing.turns import Cursor, Turn


def attach_new_cursor() -> Cursor:
    """Create a cursor at the caller's turn and span, and make it current."""
    previous, span = turns.current_cursor(), trace.get_current_span()
    turn = previous.turn if previous else None
    if previous is not None and span is previous:  # type: ignore[comparison-overlap]
        # Outside an agent, the work on the previous message ends here.
        cursor = Cursor(turn, previous.span if turn else previous.original_span)
    else:
        cursor = Cursor(turn, None if turn and span is turn.span else span)
    cursor.thread = spans.current_thread()
    if previous is not None and previous.thread == cursor.thread:
        cursor.received = previous.received
        cursor.message_trace_id = previous.message_trace_id
    context.attach(cursor.context())
    return cursor


class Receipt:
    """The receipt of messages. Creating one starts its span in the right run, and moves the cursor.

    `operation` is "receive" or "process". A `receive` span covers the wait and ends immediately. A
    `process` span covers a `with receive(...)` block, and is ended by `end_block`.
    """

    span: trace.Span
    # The current span inside the block: the receipt's span, or that of the job that it started.
    block_span: trace.Span

    def __init__(
        self,
        cursor: Cursor,
        origins: list[MessageOrigin],
        operation: str,
        began_ns: int | None = None,
    ) -> None:
        self._cursor = cursor
        self._origins = origins
        self._operation = operation
        self._extra_attributes: spans.Attributes = {}
        # The job that this receipt started or resumed, if any.
        self._job: Turn | None = None
        self._send_span = origins[0].span
        cursor.message_trace_id = self._send_span.trace_id
        self._is_from_several_runs = any(
            origin.span.trace_id != self._send_span.trace_id for origin in origins
        )
        if cursor.turn is None:
            self._receive_outside_agent(began_ns)
        else:
            self._receive_in_turn(cursor.turn, began_ns)

    def end_block(self, error: BaseException | None) -> None:
        job = self._job
        # End the inner span first: a new job is under the receipt, and a resumed job is above it.
        if job and self.block_span is not self.span:
            job.pause(error)
        spans.end(self.span, error)
        if job:
            job.pause(error)
            job.initial.ignored_error = error
            # After its only message, an agent may keep working in that run. After several, it is a
            # worker, and leaves the run with each block.
            if job.initial.job_count > 1:
                leave_job_if_done(self._cursor)
        elif self._cursor.turn is None:
            self._cursor.span = self._cursor.original_span

    def _receive_outside_agent(self, began_ns: int | None) -> None:
        current = self._cursor.get_span_context()
        if self._is_from_several_runs or current.trace_id == self._send_span.trace_id:
            self._start_span(current, began_ns)
            return
        self._start_span(self._send_span)
        # In the thread that began the run, the message is a reply. What that thread does next is
        # not part of the run.
        if not spans.began_in_this_thread(self._send_span.trace_id):
            self._cursor.span = self.span

    def _receive_in_turn(self, turn: Turn, began_ns: int | None) -> None:
        cursor = self._cursor
        target = self._find_target_turn(turn)
        if target is not turn:
            if not cursor.in_helper_thread:
                turn.leave()
            cursor.span = None
        if target is None:
            self._start_span(self._send_span)
            cursor.turn = self._job = turn.start_job(self.span.get_span_context(), cursor.thread)
            self.block_span = cursor.turn.span
            return
        cursor.turn = target
        if cursor.in_helper_thread:
            self._extra_attributes[semconv.MESSAGE_FETCHED_BY_HELPER] = True
        else:
            if not target.is_open and target is not target.initial:
                self._job = target
            wait_began_ns = target.end_wait()
            target.resume(wait_began_ns or time.time_ns())
            # A `receive` span covers the turn's whole wait, including earlier polls.
            began_ns = began_ns and wait_began_ns
        self._start_span(cursor.get_span_context(), began_ns)
        target.step_count += 1  # A turn that has received a message is not idle.
        target.step_count_at_receipt = target.step_count

    def _find_target_turn(self, turn: Turn) -> Turn | None:
        """Return the existing turn that the messages belong to, or None if they start a job."""
        if self._is_from_several_runs:
            return turn.initial
        candidates = [turn, turn.initial]
        last_job = turn.initial.last_job
        if last_job and last_job.thread == self._cursor.thread:
            candidates.append(last_job)
        for candidate in candidates:
            if candidate.first_span.trace_id == self._send_span.trace_id:
                return candidate
        return None

    def _start_span(self, parent: trace.SpanContext, at_ns: int | None = None) -> None:
        destination = self._origins[0].destination
        is_block = self._operation == "process"
        self.span = self.block_span = spans.start(
            span_name(self._operation, destination),
            messaging_attributes(self._operation, destination) | self._extra_attributes,
            spans.parent_context(parent),
            kind=trace.SpanKind.CONSUMER if is_block else trace.SpanKind.CLIENT,
            links=[origin.link for origin in self._origins],
            at_ns=at_ns,
        )
        if not is_block:
            spans.end(self.span)


def leave_job_if_done(cursor: Cursor) -> None:
    """Move the cursor from a job back to the initial turn, if the job has done any work.

    A job that has done none since its last message is still collecting messages.
    """
    turn = cursor.turn
    if turn is None or turn is turn.initial:
        return
    if turn.has_worked_since_receipt and not cursor.in_helper_thread:
        turn.pause()
        cursor.turn, cursor.span = turn.initial, None


def leave_messages() -> None:
    """End the work on the messages received so far, so that what follows is outside their runs."""
    cursor = attach_new_cursor()
    turn = cursor.turn
    if turn is not None and turn is not turn.initial and not cursor.in_helper_thread:
        turn.pause()
        cursor.turn, cursor.span = turn.initial, None


def return_to(receipt: Cursor) -> None:
    """Go back to a message, given the cursor that received it, with no new handoff."""
    cursor = attach_new_cursor()
    if cursor.turn and cursor.turn is not receipt.turn and not cursor.in_helper_thread:
        cursor.turn.leave()
    cursor.turn, cursor.span = receipt.turn, receipt.span
    cursor.message_trace_id = receipt.message_trace_id


def messaging_attributes(operation: str, destination: str | None) -> spans.Attributes:
    attributes = {semconv.MESSAGING_SYSTEM: "hoptrace", semconv.MESSAGING_OPERATION: operation}
    if destination:
        attributes[semconv.DESTINATION] = destination
    return attributes


def span_name(operation: str, destination: str | None) -> str:
    return f"{operation} {destination}" if destination else operation
