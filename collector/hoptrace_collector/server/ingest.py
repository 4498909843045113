"""What every transport does with a request: admit it, decode it, store it, and answer."""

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
from hoptrace_collector.server.errors import RefusedError
from hoptrace_collector.server.metrics import IngestMetrics
from hoptrace_collector.store.database import Store

# Longer than this, a sender is better off being told to come back.
PATIENCE_S = 1.0
_MAX_REQUESTS = 512
_LARGE_BYTES = 2 * 2**20


def overloaded() -> RefusedError:
    return RefusedError(503, "the collector is overloaded; send it again in a moment")


class Room:
    """Bounds the requests that are held at once, and their bytes. For one thread."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0
        self._most_bytes = 2 * limits.request_bytes()

    @contextmanager
    def entered(self) -> Iterator[bytearray]:
        """Yields a body to `extend`."""
        if self._requests >= _MAX_REQUESTS:
            raise overloaded()
        body = bytearray()
        self._requests += 1
        try:
            yield body
        finally:
            self._requests -= 1
            self._bytes -= len(body)
            body.clear()

    def extend(self, body: bytearray, chunk: bytes) -> None:
        if 2 * (len(body) + len(chunk)) > self._most_bytes:
            raise requests.over_size()
        if self._bytes + len(chunk) > self._most_bytes:
            raise overloaded()
        self._bytes += len(chunk)
        body += chunk


class Ingest:
    def __init__(self, store: Store, journal: IngestMetrics) -> None:
        self._store = store
        self._journal = journal
        # A decoded request is many times its size, so few are decoded, and one large one, at once.
        self._decoders = threading.Semaphore(3)
        self._large = threading.Semaphore(1)
        self._large_waiting = threading.Semaphore(2)

    def take(
        self,
        body: bytes | bytearray,
        signal: str,
        arrived_at: float,
        is_json: bool = False,
        encoding: str = "",
    ) -> Message:
        """Returns after the commit. `arrived_at` is by `time.monotonic`."""
        deadline = arrived_at + PATIENCE_S
        with ExitStack() as until_stored:
            with _turn(self._decoders, deadline):
                plain = requests.unpack(bytes(body), encoding)
                if len(plain) > _LARGE_BYTES:
                    # Only one waits, so that a decoder is left for the small ones.
                    until_stored.enter_context(_turn(self._large_waiting, None))
                    until_stored.enter_context(_turn(self._large, deadline))
                decoded = requests.decode(plain, signal, is_json)
                size = len(plain)
                del plain
            self._store.add(decoded.spans)
        self._journal.took(signal, size, decoded, time.monotonic() - arrived_at)
        return _response(signal, decoded)


def _response(signal: str, decoded: Decoded) -> Message:
    logs, traces = ExportLogsServiceResponse(), ExportTraceServiceResponse()
    if cause := decoded.first_rejection or next(iter(decoded.cuts), None):
        logs.partial_success.rejected_log_records = decoded.rejected
        traces.partial_success.rejected_spans = decoded.rejected
        logs.partial_success.error_message = traces.partial_success.error_message = cause
    return logs if signal == "logs" else traces


@contextmanager
def _turn(places: threading.Semaphore, deadline: float | None) -> Iterator[None]:
    wait_s = 0.0 if deadline is None else deadline - time.monotonic()
    if wait_s < 0 or not places.acquire(timeout=wait_s):
        raise overloaded()
    try:
        yield
    finally:
        places.release()
