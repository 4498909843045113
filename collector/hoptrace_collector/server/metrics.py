"""Counts what a collector takes and turns away, for /metrics, its log and `hoptrace doctor`.

Exporters do not show what they were told, so nobody would know otherwise.
"""

import logging
import re
import secrets
import threading
import time
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from hoptrace_analysis.model.span import INCIDENT, LOG_SCOPE, Span
from hoptrace_collector.otlp.decoded import Decoded
from hoptrace_collector.server.errors import RefusedError
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.file import StoreError

_log = logging.getLogger("hoptrace")
# So that a flood of bad requests fills neither the store nor the log.
_PERIOD_NS = 3600 * 10**9
_CAUSES_IN_A_PERIOD = 20
_LOG_AGAIN_S = 60.0
_MAX_CAUSE = 300
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\(.*\)")
_LOGGED = {
    "refused": "refused a request",
    "deferred": "put off a request",
    "rejected": "left out a span",
    "cut": "cut an attribute",
}


@dataclass(slots=True)
class _Entry:
    # Stored again as the count grows. The later record supersedes the earlier.
    record: Span
    is_stored: bool = False
    logged_at: float | None = None


class IngestMetrics:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._entries: dict[tuple[int, str, str], _Entry] = {}
        self._registry = CollectorRegistry()
        self._requests = self._counter("requests", "OTLP requests answered", "signal", "status")
        self._bytes = self._counter("received_bytes", "Bytes of OTLP taken, once unpacked")
        self._spans = self._counter("spans_accepted", "Spans stored, copies included")
        self._rejected = self._counter("spans_rejected", "Spans left out of accepted requests")
        self._cuts = self._counter("attributes_cut", "Attributes cut to the limit")
        self._seconds = Histogram(
            "hoptrace_acknowledgement_seconds",
            "From a request's last byte to its commit",
            registry=self._registry,
        )
        gauges = {
            "backlog_spans": ("Spans that await attribution", lambda: store.backlog),
            "store_bytes": ("The size of the store's file", store.size),
        }
        for name, (meaning, read) in gauges.items():
            Gauge(f"hoptrace_{name}", meaning, registry=self._registry).set_function(read)

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def took(self, signal: str, size: int, decoded: Decoded, seconds: float) -> None:
        self._requests.labels(signal, 200).inc()
        self._bytes.inc(size)
        self._spans.inc(len(decoded.spans))
        self._seconds.observe(seconds)
        if decoded.first_rejection:
            self._rejected.inc(decoded.rejected)
            self._note("rejected", decoded.first_rejection, decoded.rejected)
        if decoded.cuts:
            self._cuts.inc(len(decoded.cuts))
            self._note("cut", decoded.cuts[0], len(decoded.cuts))

    def refused(self, signal: str, refusal: RefusedError) -> None:
        self._requests.labels(signal, refusal.status).inc()
        self._note(
            "deferred" if refusal.status == 503 else "refused", f"{refusal.status}, {refusal}"
        )

    def save(self) -> None:
        """What cannot be stored, as on a full disk, is kept for the next time."""
        with self._lock:
            news = [
                (entry, entry.record) for entry in self._entries.values() if not entry.is_stored
            ]
        try:
            self._store.add([record for _, record in news])
        except StoreError:
            return
        period = time.time_ns() // _PERIOD_NS
        with self._lock:
            for entry, record in news:
                entry.is_stored = entry.record is record
            self._entries = {
                key: entry
                for key, entry in self._entries.items()
                if key[0] == period or not entry.is_stored
            }

    def _note(self, kind: str, cause: str, count: int = 1) -> None:
        now_ns = time.time_ns()
        period, cause = now_ns // _PERIOD_NS, cause[:_MAX_CAUSE]
        with self._lock:
            key = period, kind, _PARTICULARS.sub("", cause)
            if key not in self._entries and len(self._entries) >= _CAUSES_IN_A_PERIOD:
                key, cause = (period, kind, ""), "other causes"
            if key not in self._entries:
                ids = secrets.token_hex(16), secrets.token_hex(8)
                self._entries[key] = _Entry(Span(*ids, None, INCIDENT, now_ns, now_ns))
            entry = self._entries[key]
            last = entry.record
            count += last.attributes.get("count", 0)
            entry.record, entry.is_stored = (
                Span(
                    *(last.trace_id, last.span_id, None, INCIDENT),
                    *(last.start_ns, max(now_ns, last.end_ns + 1)),
                    scope=LOG_SCOPE,
                    attributes={"kind": kind, "count": count, "cause": cause},
                ),
                False,
            )
            if entry.logged_at is None or time.monotonic() > entry.logged_at + _LOG_AGAIN_S:
                entry.logged_at = time.monotonic()
                _log.warning("%s (%s so far this hour): %s", _LOGGED[kind], f"{count:,}", cause)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"hoptrace_{name}", meaning, labels, registry=self._registry)
