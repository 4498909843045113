"""Tracks which agent's turn the running code is in, and in which run.

Most invocations of an agent are a single turn. A worker that loops over messages has several:

- The *initial turn* starts when the agent is called, in the caller's run.
- A *job* is a further turn, which starts when the agent receives a message of another run. It
  belongs to that run.

A job's span ends whenever the worker goes back to waiting, because no run should last until another
run's message arrives. The job is then *paused*. If it turns out to have more to do, it is *resumed*
with a new span.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._protocol import semconv
from hoptrace._tracing import exceptions, spans
from hoptrace._tracing.spans import Attributes

_MUTATION_GUARD = Guard("look for changes to shared state")
_CURSOR_KEY = context.create_key("hoptrace-cursor")
_RECEIVER_KEY = context.create_key("hoptrace-receiver")


class Turn:
    """An initial turn or a job. `identity` is the attributes that each of its spans carries."""

    # These defaults are on the class, because most turns never change them.
    is_open = True
    # How many spans have started in this turn: so far, and when it last received a message.
    step_count = 0
    step_count_at_receipt = 0
    # The thread or task that runs the turn.
    thread: object = None

    # The next group describes the whole invocation, and is set only on the initial turn.
    caller_context: context.Context | None = None
    # An error not to report again: a span has recorded it, or it only ended a wait.
    ignored_error: BaseException | None = None
    # The contract for items taken from queues, if the agent has no argument to check instead.
    accepts: type | None = None
    # The id of the object whose method is running, if the agent is a class.
    instance_id: int | None = None
    last_job: "Turn | None" = None
    job_count = 0

    # The start and end, in nanoseconds, of a wait for messages that no span has recorded yet.
    _wait: tuple[int, int] | None = None
    _step_count_at_wait = 0
    _has_waited = False
    # The turn's only span was idle, so the processor may have discarded it.
    _may_be_discarded = False
    _resume_at_ns: int | None = None

    def __init__(
        self, agent: str, identity: Attributes, span: trace.Span, initial: "Turn | None" = None
    ) -> None:
        self.agent = agent
        self.span = span
        self.first_span = span.get_span_context()
        self._identity = identity
        self._initial = initial
        # The version that this turn last saw, by state name and key.
        self.versions_seen: dict[tuple[str, str], str] = {}
        # For `State.set_if_unchanged`: that version, with a fingerprint of the value.
        self.values_seen: dict[object, tuple[str, object]] = {}
        # These detect in-place changes to shared state. Each is called before every step with
        # False, and at the end of the turn with True.
        self.mutation_checks: dict[object, Callable[[Turn, bool], None]] = {}
        self.open_jobs: set[Turn] = set()  # Only of the initial turn.

    @property
    def initial(self) -> "Turn":
        """The initial turn of this invocation, which may be this turn."""
        # An initial turn does not store itself, since that would be a reference cycle to collect.
        return self._initial or self

    @property
    def blocks_caller(self) -> bool:
        """Whether the caller runs in the same thread or task, and so waits for this turn."""
        if self.caller_context is None:
            return False
        caller_span: object = trace.get_current_span(self.caller_context)
        if isinstance(caller_span, Cursor):
            caller_span = caller_span.span or (caller_span.turn and caller_span.turn.span)
        return (getattr(caller_span, "attributes", None) or {}).get(semconv.THREAD) == self.thread

    @property
    def has_worked_since_receipt(self) -> bool:
        return self.step_count > self.step_count_at_receipt

    def start_job(self, receipt: trace.SpanContext, thread: str) -> "Turn":
        """Start a new turn of this invocation, under the receipt of another run's message."""
        name = f"invoke_agent {self.agent}"
        span = spans.start(name, dict(self._identity), spans.parent_context(receipt))
        job = self.initial.last_job = Turn(self.agent, self._identity, span, self.initial)
        job.thread = thread
        self.initial.job_count += 1
        self.initial.open_jobs.add(job)
        return job

    def begin_wait(self) -> None:
        """Start waiting for a message. Polls with no work between them count as one wait."""
        now = time.time_ns()
        if self._wait is None or self.step_count != self._step_count_at_wait:
            self._record_wait()
            self._wait = (now, now)
            self._step_count_at_wait = self.step_count
        self._has_waited = True
        has_handled_message = (
            self.step_count_at_receipt and self.has_worked_since_receipt and not self.blocks_caller
        )
        if self is not self.initial or self.last_job is not None or has_handled_message:
            self.pause(at_ns=now)
        elif self._is_idle():
            # A worker that has nothing to do must not make its run look incomplete.
            _runtime.set_idle(self.span, True)

    def extend_wait(self) -> None:
        """Extend the wait until now, after an attempt that received no traced message."""
        self._resume_at_ns = time.time_ns()
        if self._wait is not None:
            self._wait = (self._wait[0], self._resume_at_ns)

    def end_wait(self) -> int | None:
        """Stop waiting. Return when the wait began, or None if there was none."""
        _runtime.set_idle(self.span, False)
        wait, self._wait = self._wait, None
        return wait[0] if wait else None

    def leave(self) -> None:
        """Pause to make way for another turn, as of when the wait for its message began."""
        began_ns = self.end_wait()
        if self.is_open and self is self.initial and not self.step_count and self.last_job is None:
            self.span.set_attribute(semconv.TURN_IDLE, True)
            self._may_be_discarded = True
            _runtime.set_idle(self.span, True)
        self.pause(at_ns=began_ns)

    def pause(self, error: BaseException | None = None, at_ns: int | None = None) -> None:
        """End the turn's span, if it is open. Unless the turn is resumed, this is its end."""
        if self.is_open:
            if self.mutation_checks:
                self.check_for_mutations(is_ending=True)
            self.is_open = False
            self._resume_at_ns = None
            self.initial.open_jobs.discard(self)
            spans.end(self.span, error, at_ns)

    def resume(self, at_ns: int | None = None) -> trace.Span:
        """Return the turn's open span, starting a new one if the turn is paused."""
        if not self.is_open:
            self.is_open = True
            self.initial.open_jobs.add(self)
            self._wait = None
            attributes = dict(self._identity)
            if self._may_be_discarded:
                # The new span replaces the idle one, so that nothing refers to a missing span.
                parent = getattr(self.span, "parent", None) or trace.INVALID_SPAN_CONTEXT
            else:
                parent = self.span.get_span_context()
                attributes[semconv.TURN_ID] = trace.format_span_id(self.first_span.span_id)
            name, at_ns = f"invoke_agent {self.agent}", at_ns or self._resume_at_ns
            self.span = spans.start(name, attributes, spans.parent_context(parent), at_ns=at_ns)
            if self._may_be_discarded:
                self._may_be_discarded, self.first_span = False, self.span.get_span_context()
        return self.span

    def finish(self, outcome: Attributes, error: BaseException | None) -> None:
        """End every turn of the invocation. Call this on the turn in which the function ended."""
        if not (self._has_waited or self._initial or self.last_job):  # The common case.
            self.span.set_attributes(outcome)
            self.pause(error)
            return
        is_new_failure = exceptions.is_failure(error) and error is not self.initial.ignored_error
        if is_new_failure or (outcome and (self is not self.initial or self.last_job is None)):
            self.resume()
        if self.is_open:
            if self._has_waited and self._is_idle() and not is_new_failure and not outcome:
                self.span.set_attribute(semconv.TURN_IDLE, True)
            else:
                self._record_wait()
            self.span.set_attributes(outcome)
            self.pause(error)
        for turn in (*self.initial.open_jobs, self.initial):
            turn.pause()
        self.initial.ignored_error = None

    def check_for_mutations(self, is_ending: bool) -> None:
        # Remove the checks while they run: a check starts spans, which would call it again.
        checks, self.mutation_checks = self.mutation_checks, {}
        for check in checks.values():
            with _MUTATION_GUARD:
                check(self, is_ending)
        if not is_ending:
            self.mutation_checks = checks | self.mutation_checks

    def _is_idle(self) -> bool:
        return not self.step_count and not self.blocks_caller

    def _record_wait(self) -> None:
        """Record a wait that brought no message as a span, so that it does not count as work."""
        wait, self._wait = self._wait, None
        if wait is not None and self.is_open:
            parent = spans.parent_context(self.span.get_span_context())
            attributes = {semconv.MESSAGING_OPERATION: "receive"}
            spans.end(spans.start("receive", attributes, parent, at_ns=wait[0]), at_ns=wait[1])


class ReceivedItem(NamedTuple):
    """A message received outside any agent or in a helper thread, until an agent gets it."""

    item: object
    link: trace.Link
    receipt: trace.SpanContext


class Cursor:
    """A mutable pointer to the running turn, and to the span that is the parent of new spans.

    A queue's `get` has no `with` block to scope a context to, and may finish in another task, as it
    does under `asyncio.wait_for`. So `get` puts a cursor in the caller's context, where it acts as
    the current span, and moves the cursor when the message arrives. Each `get` has a new cursor, so
    a task that was started for one job stays in that job.
    """

    __slots__ = (
        "has_steps",
        "message_trace_id",
        "original_span",
        "received",
        "span",
        "thread",
        "turn",
    )

    def __init__(self, turn: Turn | None, span: trace.Span | None = None) -> None:
        self.turn = turn
        self.span = span  # None stands for the turn's span.
        # Outside any agent: the span from before the first `get`, and the items received since.
        self.original_span = span
        self.received: list[ReceivedItem] = []
        self.thread = ""
        self.has_steps = False  # Whether any span has started while it was current.
        self.message_trace_id = 0  # Of the last message that its thread or task received.

    def __getattr__(self, name: str) -> Any:
        if self.span is None and self.turn is not None:
            return getattr(self.turn.resume(), name)
        return getattr(self.span or trace.INVALID_SPAN, name)

    @property
    def in_helper_thread(self) -> bool:
        """Whether this is a thread or task that the turn started. Its waits are not the turn's."""
        return self.turn is not None and self.turn.thread != self.thread

    def context(self) -> context.Context:
        """Return the current context, with this as both its cursor and its current span."""
        return context_with(self, self, context.set_value(_RECEIVER_KEY, self))  # type: ignore[arg-type]


trace.Span.register(Cursor)


def context_with(
    cursor: Cursor, span: trace.Span, base: context.Context | None = None
) -> context.Context:
    """Return `base`, or else the current context, with this cursor and this current span."""
    new = trace.set_span_in_context(span, base)
    dict.__setitem__(new, _CURSOR_KEY, cursor)  # Nothing else holds it yet, so skip a second copy.
    return new


def context_without_turn(span: trace.SpanContext | None = None) -> context.Context:
    """Return the current context outside any turn, under `span` or else the current span."""
    parent = trace.NonRecordingSpan(span or trace.get_current_span().get_span_context())
    return trace.set_span_in_context(parent, context.set_value(_CURSOR_KEY, None))


def context_for_run(span: trace.Span) -> context.Context:
    """Return the current context under a new run's span.

    The messages that were received before the run began must not take its work into their runs.
    """
    previous = current_cursor()
    if previous is None or not previous.received:
        return trace.set_span_in_context(span)
    cursor = Cursor(previous.turn, span)
    cursor.thread = previous.thread
    cursor.received = [each._replace(receipt=span.get_span_context()) for each in previous.received]
    return context_with(cursor, span)


def current_cursor(within: context.Context | None = None) -> Cursor | None:
    cursor = (context.get_current() if within is None else within).get(_CURSOR_KEY)
    return cursor if isinstance(cursor, Cursor) else None


def last_receiver() -> Cursor | None:
    """Return the cursor of the last attempt to receive, also from inside a later turn or block."""
    cursor = context.get_value(_RECEIVER_KEY)
    return cursor if isinstance(cursor, Cursor) else None


def current_turn() -> Turn | None:
    cursor = current_cursor()
    return cursor.turn if cursor else None


def owner_attributes() -> Attributes:
    """Name the running agent, so that a span has an owner even if the agent's span is lost."""
    turn = current_turn()
    return {semconv.AGENT_NAME: turn.agent} if turn else {}


def _on_span_start(span: object, parent: context.Context | None) -> None:
    if (cursor := current_cursor(parent)) is None:
        return
    cursor.has_steps = True
    if cursor.turn:
        cursor.turn.step_count += 1
        if cursor.turn.mutation_checks:
            cursor.turn.check_for_mutations(is_ending=False)


_runtime.span_start_hooks.append(_on_span_start)
