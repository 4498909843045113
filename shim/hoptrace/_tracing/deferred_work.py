"""Work that is asked for now and done later: a generator, a coroutine or an executor's job.

Such work is part of its run even if it begins after the run has ended. A thread or task that merely
outlives the run in which it was started is different: it may by now be working for someone else.
"""

from opentelemetry import context, trace

from hoptrace._guard import Guard
from hoptrace._tracing import open_runs, spans, turns

_GUARD = Guard("find the run of a deferred call")
_KEY = context.create_key("hoptrace-deferred-work")


class DeferredWork:
    """Create it when the work is asked for, to remember the run that asked."""

    __slots__ = ("_context", "_is_wanted", "_span")

    def __init__(self) -> None:
        self._context = context.get_current()
        # Taken now, because a worker's current span moves on with its next message.
        self._span = trace.get_current_span(self._context).get_span_context()
        self._is_wanted = self._span.is_valid and not has_outlived_run(self._span.trace_id)

    def mark(self, base: context.Context) -> context.Context:
        """Return `base`, marked so that it has not outlived its run until `finish` is called."""
        return context.set_value(_KEY, self, base) if self._is_wanted else base

    def finish(self) -> None:
        self._is_wanted = False

    def context_to_begin_in(self) -> context.Context:
        """Return the current context, unless that would take the work out of its run."""
        current = context.get_current()
        if self._span.is_valid:
            with _GUARD:
                if self._has_left_run(trace.get_current_span(current).get_span_context().trace_id):
                    parent = trace.NonRecordingSpan(self._span)
                    return trace.set_span_in_context(parent, self._context)
        return current

    def _has_left_run(self, trace_id: int) -> bool:
        if trace_id == self._span.trace_id:
            return False
        here, there = open_runs.find(trace_id), open_runs.find(self._span.trace_id)
        # A run may take work that was in no run, or in a run around it, whose cap still holds.
        return here is None or (there is not None and there.meter not in here.meter.with_outer())


def has_outlived_run(trace_id: int) -> bool:
    """Whether the run has ended, and the code is in it only because it was started there."""
    state = open_runs.find(trace_id)
    if state is None or state.span.is_recording():
        return False
    if context.get_value(open_runs.RUN_KEY) != open_runs.Run(trace.format_trace_id(trace_id)):
        return False  # A message, a request or a value has brought it into the run.
    work = context.get_value(_KEY)
    if isinstance(work, DeferredWork) and work._is_wanted and work._span.trace_id == trace_id:
        return False
    # The thread that began the run receives only replies, and those do not make it a worker.
    receiver = turns.last_receiver()
    if receiver is None or receiver.thread == spans.root_thread(trace_id):
        return True
    return receiver.message_trace_id != trace_id
