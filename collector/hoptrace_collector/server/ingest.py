"""The ingest path that HTTP and gRPC share: admit a request, decode it, store it and answer."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from hoptrace_collector import limits
from hoptrace_collector.otlp import requests
from hoptrace_collector.otlp.decoded import Decoded
from hoptrace_collector.server.errors import RejectedError
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.store.database import Store

# A request that would wait longer than this is deferred, and its sender retries later.
MAX_WAIT_S = 1.0
_MAX_REQUESTS = 512
_LARGE_REQUEST_BYTES = 2 * 2**20


def overloaded_error() -> RejectedError:
    return RejectedError(503, "the collector is overloaded; send it again in a moment")


class RequestBuffers:
    """Limits the number and total size of the request bodies in memory. It is not thread-safe."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0
        self._max_bytes = 2 * limits.request_bytes()

    @contextmanager
    def allocate(self) -> Iterator[bytearray]:
        """Yield an empty buffer for one request's body. Fill it with `extend`."""
        if self._requests >= _MAX_REQUESTS:
            raise overloaded_error()
        body = bytearray()
        self._requests += 1
        try:
            yield body
        finally:
            self._requests -= 1
            self._bytes -= len(body)
            body.clear()

    def extend(self, body: bytearray, chunk: bytes) -> None:
        """Append a chunk, unless the request is too large or the buffers are full."""
        if 2 * (len(body) + len(chunk)) > self._max_bytes:
            raise requests.too_large_error()
        if self._bytes + len(chunk) > self._max_bytes:
            raise overloaded_error()
        self._bytes += len(chunk)
        body += chunk


class Ingest:
    def __init__(self, store: Store, metrics: IngestMetrics) -> None:
        self._store = store
        self._metrics = metrics
        # A decoded request takes many times its size in memory, so only a few are decoded at once,
        # and only one of them may be large.
        self._decoder_slots = threading.Semaphore(3)
        self._large_slot = threading.Semaphore(1)
        self._large_queue_slots = threading.Semaphore(2)

    def process(
        self,
        body: bytes | bytearray,
        signal: str,
        arrived_at: float,
        is_json: bool = False,
        encoding: str = "",
    ) -> Message:
        """Decode and store a request, and return its response after the commit.

        `arrived_at` is a `time.monotonic` value.
        """
        deadline = arrived_at + MAX_WAIT_S
        with ExitStack() as until_stored:
            with _acquire_slot(self._decoder_slots, deadline):
                decompressed = requests.decompress(bytes(body), encoding)
                if len(decompressed) > _LARGE_REQUEST_BYTES:
                    # Only one large request may wait for another, so that a decoder is left for the
                    # small ones.
                    until_stored.enter_context(_acquire_slot(self._large_queue_slots, None))
                    until_stored.enter_context(_acquire_slot(self._large_slot, deadline))
                decoded = requests.decode(decompressed, signal, is_json)
                size = len(decompressed)
                is_replayable = signal == "traces" and not is_json and size <= _LARGE_REQUEST_BYTES
                request = decompressed if is_replayable else None
                del decompressed
            self._store.add(decoded.spans, request)
        self._metrics.record_accepted(signal, size, decoded, time.monotonic() - arrived_at)
        return _build_response(signal, decoded)


def _build_response(signal: str, decoded: Decoded) -> Message:
    """Build the OTLP response, which reports rejected spans and truncated attributes."""
    logs, traces = ExportLogsServiceResponse(), ExportTraceServiceResponse()
    if cause := decoded.first_rejection or next(iter(decoded.truncations), None):
        logs.partial_success.rejected_log_records = decoded.rejected
        traces.partial_success.rejected_spans = decoded.rejected
        logs.partial_success.error_message = traces.partial_success.error_message = cause
    return logs if signal == "logs" else traces


@contextmanager
def _acquire_slot(slots: threading.Semaphore, deadline: float | None) -> Iterator[None]:
    """Hold a slot, or raise a 503 if none is free by the deadline. With None, do not wait."""
    wait_s = 0.0 if deadline is None else deadline - time.monotonic()
    if wait_s < 0 or not slots.acquire(timeout=wait_s):
        raise overloaded_error()
    try:
        yield
    finally:
        slots.release()
