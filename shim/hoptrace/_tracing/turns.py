"""Which agent is running, and for which run.

An invocation begins in its *home* turn. Taking a message of another run starts a *job*: a turn in
that run. A job's span ends whenever the worker goes back to waiting, because no run should last
until some other run's message arrives. If the job goes on after all, it gets a further span.
"""

import time
from collections.abc import Callable
from typing import Any

from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._protocol import semconv
from hoptrace._tracing import spans
from hoptrace._tracing.spans import Attributes

_WATCHING = Guard("look for changes to shared state")
_PLACE = context.create_key("hoptrace-place")


class Turn:
    def __init__(
        self, agent: str, identity: Attributes, span: trace.Span, home: "Turn | None" = None
    ) -> None:
        self.agent = agent
        self.span = span
        self._home = home
        self.first_span = span.get_span_context()
        self.is_open = True
        # Spans started within this turn, so far and as of its last message.
        self.steps = 0
        self.steps_at_receipt = 0
        # The version of each state key that this turn last saw.
        self.versions_seen: dict[tuple[str, str], str] = {}
        # Called before each of its steps, and with True at its end, to notice changes in place.
        self.watchers: dict[object, Callable[[Turn, bool], None]] = {}
        # The thread or task that runs it, and the context in which it was called.
        self.lane: object = None
        self.outer: context.Context | None = None
        # An error that some span has reported already, or that only ended a wait.
        self.excused: BaseException | None = None
        # The contract for what it takes from queues, if it has no argument to hold to it.
        self.accepts: type | None = None
        # The id of the object whose method it runs, if the agent is a class.
        self.instance: int | None = None
        self.open_jobs: set[Turn] = set()
        self.last_job: Turn | None = None
        self.jobs = 0
        self._identity = identity
        self._wait: tuple[int, int] | None = None
        self._steps_at_wait = 0
        self._has_waited = False
        self._is_void = False  # Its only span held nothing, and may not have been exported.
        self._resume_at_ns: int | None = None

    @property
    def home(self) -> "Turn":
        return self._home or self  # Not stored, or every turn would be a cycle to collect.

    @property
    def is_inline(self) -> bool:
        """Whether its caller runs in the same thread or task, and so waits for it."""
        if self.outer is None:
            return False
        outer: object = trace.get_current_span(self.outer)
        if isinstance(outer, Place):
            outer = outer.span or (outer.turn and outer.turn.span)
        return (getattr(outer, "attributes", None) or {}).get(semconv.LANE) == self.lane

    @property
    def has_worked(self) -> bool:
        return self.steps > self.steps_at_receipt

    def start_job(self, receipt: trace.SpanContext, lane: str) -> "Turn":
        name = f"invoke_agent {self.agent}"
        span = spans.start(name, dict(self._identity), spans.under(receipt))
        job = self.home.last_job = Turn(self.agent, self._identity, span, self.home)
        job.lane = lane
        self.home.jobs += 1
        self.home.open_jobs.add(job)
        return job

    def begin_wait(self) -> None:
        """Polls with no work between them are one wait."""
        now = time.time_ns()
        if self._wait is None or self.steps != self._steps_at_wait:
            self._record_wait()
            self._wait = (now, now)
            self._steps_at_wait = self.steps
        self._has_waited = True
        has_done_a_job = self.steps_at_receipt and self.has_worked and not self.is_inline
        if self is not self.home or self.last_job is not None or has_done_a_job:
            self.pause(at_ns=now)
        elif self._is_idle():
            # A worker that has nothing to do does not make a run incomplete.
            _runtime.keep_quiet(self.span, True)

    def wait_in_vain(self) -> None:
        self._resume_at_ns = time.time_ns()
        if self._wait is not None:
            self._wait = (self._wait[0], self._resume_at_ns)

    def end_wait(self) -> int | None:
        """When the wait began, if there was one."""
        _runtime.keep_quiet(self.span, False)
        wait, self._wait = self._wait, None
        return wait[0] if wait else None

    def leave(self) -> None:
        """Stop being the running turn, as of when the wait for the next message began."""
        began_ns = self.end_wait()
        if self.is_open and self is self.home and not self.steps and self.last_job is None:
            self.span.set_attribute(semconv.TURN_IDLE, True)
            self._is_void = True
            _runtime.keep_quiet(self.span, True)
        self.pause(at_ns=began_ns)

    def pause(self, error: BaseException | None = None, at_ns: int | None = None) -> None:
        if self.is_open:
            if self.watchers:
                self.check_watchers(is_ending=True)
            self.is_open = False
            self._resume_at_ns = None
            self.home.open_jobs.discard(self)
            spans.end(self.span, error, at_ns)

    def resume(self, at_ns: int | None = None) -> trace.Span:
        if not self.is_open:
            self.is_open = True
            self.home.open_jobs.add(self)
            self._wait = None
            attributes = dict(self._identity)
            if self._is_void:
                parent = getattr(self.span, "parent", None) or trace.INVALID_SPAN_CONTEXT
            else:
                parent = self.span.get_span_context()
                attributes[semconv.TURN_ID] = trace.format_span_id(self.first_span.span_id)
            name, at_ns = f"invoke_agent {self.agent}", at_ns or self._resume_at_ns
            self.span = spans.start(name, attributes, spans.under(parent), at_ns=at_ns)
            if self._is_void:
                self._is_void, self.first_span = False, self.span.get_span_context()
        return self.span

    def finish(self, outcome: Attributes, error: BaseException | None) -> None:
        """End the invocation, whose last act was in this turn."""
        if not (self._has_waited or self._home or self.last_job):  # As nearly all turns are.
            self.span.set_attributes(outcome)
            self.pause(error)
            return
        is_news = spans.is_failure(error) and error is not self.home.excused
        if is_news or (outcome and (self is not self.home or self.last_job is None)):
            self.resume()
        if self.is_open:
            if self._has_waited and self._is_idle() and not is_news and not outcome:
                self.span.set_attribute(semconv.TURN_IDLE, True)
            else:
                self._record_wait()
            self.span.set_attributes(outcome)
            self.pause(error)
        for turn in (*self.home.open_jobs, self.home):
            turn.pause()
        self.home.excused = None

    def check_watchers(self, is_ending: bool) -> None:
        # Taken out first: a watcher starts spans, and so would be called again.
        watchers, self.watchers = self.watchers, {}
        for watcher in watchers.values():
            with _WATCHING:
                watcher(self, is_ending)
        if not is_ending:
            self.watchers = watchers | self.watchers

    def _is_idle(self) -> bool:
        return not self.steps and not self.is_inline

    def _record_wait(self) -> None:
        wait, self._wait = self._wait, None
        if wait is not None and self.is_open:
            parent = spans.under(self.span.get_span_context())
            attributes = {semconv.MESSAGING_OPERATION: "receive"}
            spans.end(spans.start("receive", attributes, parent, at_ns=wait[0]), at_ns=wait[1])


class Place:
    """Where the running code is: its turn, and the span that new spans go under.

    A queue's `get` has no block to scope a context to, and may finish in another task, as under
    `asyncio.wait_for`. So it puts a place in the caller's context, in the role of the current span,
    and fills it in when the message comes. Each `get` has its own place, so a task started for one
    job stays with that job.
    """

    __slots__ = ("ambient", "lane", "span", "taken", "turn")

    def __init__(self, turn: Turn | None, span: trace.Span | None = None) -> None:
        self.turn = turn
        self.span = span  # None stands for the turn's own span.
        # Outside any agent: the span from before the first `get`, and the items taken since.
        self.ambient = span
        self.lane = ""
        self.taken: list[tuple[object, trace.Link, trace.SpanContext]] = []

    def __getattr__(self, name: str) -> Any:
        if self.span is None and self.turn is not None:
            return getattr(self.turn.resume(), name)
        return getattr(self.span or trace.INVALID_SPAN, name)

    @property
    def is_guest(self) -> bool:
        """Whether it is in a thread or task that the turn started. Its waits are not the turn's."""
        return self.turn is not None and self.turn.lane != self.lane

    def context(self) -> context.Context:
        return enter(self, self)  # type: ignore[arg-type]


trace.Span.register(Place)


def enter(place: Place, span: trace.Span) -> context.Context:
    return trace.set_span_in_context(
        span, context.Context({**context.get_current(), _PLACE: place})
    )


def without_turn(span: trace.SpanContext | None = None) -> context.Context:
    """The current context, under this span or the current one, but in no agent's turn."""
    parent = trace.NonRecordingSpan(span or trace.get_current_span().get_span_context())
    return trace.set_span_in_context(parent, context.set_value(_PLACE, None))


def current_place(within: context.Context | None = None) -> Place | None:
    place = context.get_value(_PLACE, within)
    return place if isinstance(place, Place) else None


def current_turn() -> Turn | None:
    place = current_place()
    return place.turn if place else None


def owner() -> Attributes:
    """Names the running agent, so that a span has an owner even if the agent's span is lost."""
    turn = current_turn()
    return {semconv.AGENT_NAME: turn.agent} if turn else {}


def _count_step(parent: context.Context | None) -> None:
    if (place := current_place(parent)) and place.turn:
        place.turn.steps += 1
        if place.turn.watchers:
            place.turn.check_watchers(is_ending=False)


_runtime.start_listeners.append(_count_step)
