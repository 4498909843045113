"""Work that is asked for now and done later: a generator, a coroutine or an executor's job."""

from opentelemetry import context, trace

from hoptrace._guard import Guard
from hoptrace._tracing import open_runs

_GUARD = Guard("find the run of a deferred call")


class DeferredWork:
    """Create it when the work is asked for, to remember the run that asked."""

    __slots__ = ("_context", "_span")

    def __init__(self) -> None:
        self._context = context.get_current()
        # Taken now, because a worker's current span moves on with its next message.
        self._span = trace.get_current_span(self._context).get_span_context()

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
