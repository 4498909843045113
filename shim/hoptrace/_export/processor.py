"""The span processor, which queues ended spans and exports them from a background thread.

The SDK's batch processor drops spans when its queue is full and delays exit if the collector is
down. This one spills the overflow to the spool, and waits only briefly at exit.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context, attach
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from hoptrace._export.delivery import Delivery
from hoptrace._export.encode import encode, start_record
from hoptrace._guard import Guard
from hoptrace._protocol import semconv

_INTERVAL_S = 0.2
_BATCH_SIZE = 512
_MAX_QUEUED = 16 * _BATCH_SIZE
# Below the size of a request, so that a batch is seldom encoded again in halves.
_BATCH_BYTES = 3 * 2**20
_MAX_QUEUED_BYTES = 64 * 2**20
_EXIT_WAIT_S = 0.6


class Processor(SpanProcessor):
    """`sampler` describes the user's sampler, if that may drop runs."""

    def __init__(
        self,
        delivery: Delivery,
        start_hooks: Sequence[Callable[[Span, Context | None], None]],
        end_hooks: Sequence[Callable[[ReadableSpan], None]],
        sampler: str | None,
    ) -> None:
        self.delivery = delivery
        self._start_hooks = start_hooks
        self._end_hooks = end_hooks
        self._resource_attributes = {semconv.SAMPLER: sampler} if sampler else {}
        self.reset()

    def reset(self) -> None:
        """Clear all state. A forked child does this, since its parent exports what was queued."""
        self.delivery = Delivery(self.delivery.store, self.delivery.url)
        # Each span with its size. The total has no lock, so an empty queue resets it.
        self._ended: deque[tuple[ReadableSpan, int]] = deque()
        self._queued_bytes = 0
        # The shim's open spans that have no start record yet, by span id.
        self._unrecorded: dict[int, Span] = {}
        self._idle_span_ids: set[int] = set()
        # Taken off the queue, but not yet posted or spooled. A signal or an exit saves these too.
        self._in_flight: list[ReadableSpan] = []
        self._spilling: list[ReadableSpan] = []
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._flush_requests: deque[threading.Event] = deque()
        self._thread: threading.Thread | None = None
        self._closed = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        for hook in self._start_hooks:
            hook(span, parent_context)
        scope = span.instrumentation_scope
        context = span.context
        if scope and scope.name == semconv.SCOPE and context.trace_flags.sampled:
            self._unrecorded[context.span_id] = span
            if self._thread is None:
                self._start_thread()

    def on_end(self, span: ReadableSpan) -> None:
        for hook in self._end_hooks:
            hook(span)
        context = span.context
        if context is None or not context.trace_flags.sampled:
            return
        span_id = context.span_id
        has_no_start_record = self._unrecorded.pop(span_id, None) is not None
        if span_id in self._idle_span_ids:
            self._idle_span_ids.discard(span_id)
            if has_no_start_record and semconv.TURN_IDLE in (span.attributes or ()):
                return
        self._enqueue(span)
        if self._closed:
            self.spill()
        elif self._thread is None:
            self._start_thread()

    def _enqueue(self, span: ReadableSpan) -> None:
        size = _text_size(span)
        self._ended.append((span, size))
        self._queued_bytes += size
        if len(self._ended) >= _MAX_QUEUED or self._queued_bytes >= _MAX_QUEUED_BYTES:
            self.spill()

    def set_idle(self, span_id: int, is_idle: bool) -> None:
        """Mark or unmark a worker's span as idle.

        An idle span gets no start record. If it ends as an idle turn without one, it is discarded.
        """
        (self._idle_span_ids.add if is_idle else self._idle_span_ids.discard)(span_id)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until all ended spans are posted or spooled. Return False if any was dropped."""
        if self.delivery.url and self._thread and not self._closed:
            done = threading.Event()
            self._flush_requests.append(done)
            self.delivery.retry_now()
            self._wake.set()
            done.wait(timeout_millis / 1000)
        return self.spill()

    def shutdown(self) -> None:
        """Save all spans before the process ends. Later spans are spooled immediately."""
        with Guard("save spans at exit"):
            self._queue_start_records(older_than_s=0)
            self.force_flush(int(_EXIT_WAIT_S * 1000))
        self._closed = True

    def spill(self) -> bool:
        """Write all queued spans to the spool, on the caller's thread. Return False on any loss."""
        with Guard("save spans"), self._lock:
            self._spilling += self._in_flight
            self._in_flight = []
            all_written = True
            # Take only what is queued now, or busy threads could keep this one here for ever.
            left = len(self._ended)
            while self._spilling or (left > 0 and self._ended):
                left -= self._take_batch(self._spilling)
                all_written &= self.delivery.spool(
                    encode(self._spilling, self._resource_attributes)
                )
                self._spilling = []
            return all_written
        return False

    def _start_thread(self) -> None:
        with self._lock:
            if self._thread is None and not self._closed:
                self._thread = threading.Thread(
                    target=self._export_loop, name="hoptrace", daemon=True
                )
                try:
                    self._thread.start()
                except RuntimeError:  # The interpreter is shutting down, or is out of threads.
                    self._closed = True
                    self.spill()

    def _export_loop(self) -> None:
        # Otherwise an instrumented urllib would trace each export, and export that in turn.
        attach(Context({_SUPPRESS_INSTRUMENTATION_KEY: True}))
        while not self._closed:
            self._wake.wait(_INTERVAL_S)
            self._wake.clear()
            flushes = [self._flush_requests.popleft() for _ in range(len(self._flush_requests))]
            with Guard("export spans"):
                self._queue_start_records(older_than_s=_INTERVAL_S)
                self._export()
                self.delivery.forward_spool()
            for done in flushes:
                done.set()

    def _queue_start_records(self, older_than_s: float) -> None:
        """Queue a start record for each open span, so that a hang or a kill is visible later."""
        cutoff_ns = time.time_ns() - older_than_s * 1e9
        for span_id, span in self._unrecorded.copy().items():
            if (span.start_time or 0) <= cutoff_ns and span_id not in self._idle_span_ids:
                self._unrecorded.pop(span_id, None)
                self._enqueue(start_record(span))

    def _export(self) -> None:
        if not self.delivery.url or not self._post_queued():
            self.spill()

    def _post_queued(self) -> bool:
        while self._ended:
            with self._lock:
                spans = self._in_flight
                self._take_batch(spans)
            requests = encode(spans, self._resource_attributes)
            unsent = [request for request in requests if not self.delivery.post(request)]
            with self._lock:
                if unsent and self._in_flight is spans:  # Otherwise a spill has saved them.
                    self.delivery.spool(unsent)
                self._in_flight = []
            if unsent:
                return False
        return True

    def _take_batch(self, batch: list[ReadableSpan]) -> int:
        """Move a batch of spans from the queue to `batch`, and return how many there were."""
        count = total = 0
        while self._ended and count < _BATCH_SIZE:
            span, size = self._ended[0]
            if count and total + size > _BATCH_BYTES:
                break
            # Copy each span before removing it, so that a signal between the two loses nothing.
            batch.append(span)
            self._ended.popleft()
            count, total = count + 1, total + size
        self._queued_bytes = self._queued_bytes - total if self._ended else 0
        return count


def _text_size(span: ReadableSpan) -> int:
    """Estimate a span's bytes from the text of its attributes. `encode` applies the exact limit."""
    # Reading the SDK's mapping runs Python code for each key, so read the dict inside it.
    attributes = getattr(getattr(span, "_attributes", None), "_dict", span.attributes) or {}
    return sum([len(value) for value in list(attributes.values()) if isinstance(value, str)])
