"""The span processor.

The SDK's batch processor drops spans when its queue is full and holds up exit for a dead
collector. This one sends the overflow to the spool, and waits only a moment at exit.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from hoptrace._export.delivery import Delivery
from hoptrace._export.encode import encode, start_record
from hoptrace._guard import Guard
from hoptrace._protocol import semconv

_INTERVAL_S = 0.2
_BATCH = 512
_MAX_QUEUED = 16 * _BATCH
_EXIT_WAIT_S = 0.6


class Processor(SpanProcessor):
    def __init__(self, delivery: Delivery, on_start: Callable[[Context | None], None]) -> None:
        self.delivery = delivery
        self._notify = on_start
        self.reset()

    def reset(self) -> None:
        """Start empty. After a fork, the parent still delivers what it had queued."""
        self.delivery = Delivery(self.delivery.store, self.delivery.url)
        self._ended: deque[ReadableSpan] = deque()
        self._unannounced: dict[int, Span] = {}
        self._quiet: set[int] = set()
        # Off the queue but not yet safe. A signal's handler or an exit saves these too.
        self._in_flight: list[ReadableSpan] = []
        self._spilling: list[ReadableSpan] = []
        self._moving = threading.RLock()
        self._wake = threading.Event()
        self._flushes: deque[threading.Event] = deque()
        self._thread: threading.Thread | None = None
        self._closed = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._notify(parent_context)
        scope = span.instrumentation_scope
        context = span.context
        if scope and scope.name == semconv.SCOPE and context.trace_flags.sampled:
            self._unannounced[context.span_id] = span
            if self._thread is None:
                self._start()

    def on_end(self, span: ReadableSpan) -> None:
        context = span.context
        if context is None or not context.trace_flags.sampled:
            return
        span_id = context.span_id
        is_unannounced = self._unannounced.pop(span_id, None) is not None
        if span_id in self._quiet:
            self._quiet.discard(span_id)
            if is_unannounced and semconv.TURN_IDLE in (span.attributes or ()):
                return
        self._ended.append(span)
        if self._closed or len(self._ended) >= _MAX_QUEUED:
            self.spill()
        elif self._thread is None:
            self._start()

    def keep_quiet(self, span_id: int, is_quiet: bool) -> None:
        """Whether to hold back an idle worker's span, which is dropped if it ends idle."""
        (self._quiet.add if is_quiet else self._quiet.discard)(span_id)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Return once all ended spans are delivered or in the spool."""
        if self.delivery.url and self._thread and not self._closed:
            done = threading.Event()
            self._flushes.append(done)
            self.delivery.retry_now()
            self._wake.set()
            done.wait(timeout_millis / 1000)
        return self.spill()

    def shutdown(self) -> None:
        """The process is about to end. Any span after this is written at once."""
        with Guard("save spans at exit"):
            self._announce(older_than_s=0)
            self.force_flush(int(_EXIT_WAIT_S * 1000))
        self._closed = True

    def spill(self) -> bool:
        """Write all that is waiting to the spool, on the caller's thread."""
        with Guard("save spans"), self._moving:
            self._spilling += self._in_flight
            self._in_flight = []
            is_whole = True
            # Only what is there now, or busy threads could keep this one here for ever.
            for _ in range(len(self._ended) // _BATCH + 1):
                self._take(self._spilling)
                is_whole &= self.delivery.spool(encode(self._spilling))
                self._spilling = []
            return is_whole
        return False

    def _start(self) -> None:
        with self._moving:
            if self._thread is None and not self._closed:
                self._thread = threading.Thread(target=self._work, name="hoptrace", daemon=True)
                try:
                    self._thread.start()
                except RuntimeError:  # The interpreter is shutting down, or is out of threads.
                    self._closed = True
                    self.spill()

    def _work(self) -> None:
        while not self._closed:
            self._wake.wait(_INTERVAL_S)
            self._wake.clear()
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            with Guard("export spans"):
                self._announce(older_than_s=_INTERVAL_S)
                self._export()
                self.delivery.forward()
            for done in flushes:
                done.set()

    def _announce(self, older_than_s: float) -> None:
        """Record the spans that are still open, so that a hang or a kill leaves a mark."""
        cutoff_ns = time.time_ns() - older_than_s * 1e9
        for span_id, span in self._unannounced.copy().items():
            if (span.start_time or 0) <= cutoff_ns and span_id not in self._quiet:
                self._unannounced.pop(span_id, None)
                self._ended.append(start_record(span))

    def _export(self) -> None:
        if not self.delivery.url or not self._post_queued():
            self.spill()

    def _post_queued(self) -> bool:
        while self._ended:
            with self._moving:
                spans = self._in_flight
                self._take(spans)
            if not all(self.delivery.post(request.body) for request in encode(spans)):
                return False
            with self._moving:
                self._in_flight = []
        return True

    def _take(self, into: list[ReadableSpan]) -> None:
        # Copied before they are removed, so that a signal between the two loses nothing.
        for _ in range(min(_BATCH, len(self._ended))):
            into.append(self._ended[0])
            self._ended.popleft()
