"""Counts what a collector accepts and rejects, for /metrics, its log and `hoptrace doctor`.

Exporters do not show the responses that they get, so rejections would otherwise go unnoticed.
"""

import logging
import re
import secrets
import threading
import time
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from hoptrace_analysis.model.span import INCIDENT, LOG_SCOPE, Span
from hoptrace_collector.otlp.decoded import Decoded
from hoptrace_collector.server.errors import RejectedError
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.file import StoreError

_log = logging.getLogger("hoptrace")
# Incidents are grouped by hour and by cause, so that a flood of bad requests fills neither the
# store nor the log.
_PERIOD_NS = 3600 * 10**9
_MAX_CAUSES_PER_PERIOD = 20
_LOG_INTERVAL_S = 60.0
_MAX_CAUSE_CHARACTERS = 300
# Quoted and bracketed details are ignored when causes are grouped.
_DETAILS = re.compile(r"'[^']*'|\"[^\"]*\"|\(.*\)")
# The keys are stored as each incident's `kind`, so they must never change.
_LOG_MESSAGES = {
    "refused": "rejected a request",
    "deferred": "deferred a request",
    "rejected": "rejected a span",
    "cut": "truncated an attribute",
}


@dataclass(slots=True)
class _Incident:
    """One cause of rejections in one period, with its count."""

    # The span is stored again as its count grows, and the later copy supersedes the earlier.
    span: Span
    is_stored: bool = False
    logged_at: float | None = None


class IngestMetrics:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._incidents: dict[tuple[int, str, str], _Incident] = {}
        self._registry = CollectorRegistry()
        self._requests = self._counter("requests", "OTLP requests answered", "signal", "status")
        self._bytes = self._counter("received_bytes", "Bytes of OTLP accepted, after decompression")
        self._spans = self._counter("spans_accepted", "Spans stored, including duplicates")
        self._rejected = self._counter("spans_rejected", "Spans rejected within accepted requests")
        self._truncated = self._counter("attributes_cut", "Attributes truncated to the size limit")
        self._latency = Histogram(
            "hoptrace_acknowledgement_seconds",
            "Time from a request's last byte to its commit",
            registry=self._registry,
        )
        gauges = {
            "backlog_spans": ("Spans waiting for attribution", lambda: store.backlog),
            "store_bytes": ("The size of the store's file", store.size),
        }
        for name, (description, read) in gauges.items():
            Gauge(f"hoptrace_{name}", description, registry=self._registry).set_function(read)

    def include(self, collector: Any) -> None:
        """Add the metrics that this object's `collect` method gives."""
        self._registry.register(collector)

    def render(self) -> bytes:
        """Return the metrics in Prometheus's text format."""
        return generate_latest(self._registry)

    def record_accepted(self, signal: str, size: int, decoded: Decoded, seconds: float) -> None:
        self._requests.labels(signal, 200).inc()
        self._bytes.inc(size)
        self._spans.inc(len(decoded.spans))
        self._latency.observe(seconds)
        if decoded.first_rejection:
            self._rejected.inc(decoded.rejected)
            self._record_incident("rejected", decoded.first_rejection, decoded.rejected)
        if decoded.truncations:
            self._truncated.inc(len(decoded.truncations))
            self._record_incident("cut", decoded.truncations[0], len(decoded.truncations))

    def record_rejection(self, signal: str, rejection: RejectedError) -> None:
        self._requests.labels(signal, rejection.status).inc()
        self._record_incident(
            "deferred" if rejection.status == 503 else "refused", f"{rejection.status}, {rejection}"
        )

    def save_incidents(self) -> None:
        """Store the changed incidents. If that fails, as on a full disk, the next call retries."""
        with self._lock:
            unsaved = [
                (incident, incident.span)
                for incident in self._incidents.values()
                if not incident.is_stored
            ]
        try:
            self._store.add([span for _, span in unsaved])
        except StoreError:
            return
        period = time.time_ns() // _PERIOD_NS
        with self._lock:
            for incident, span in unsaved:
                incident.is_stored = incident.span is span
            self._incidents = {
                key: incident
                for key, incident in self._incidents.items()
                if key[0] == period or not incident.is_stored
            }

    def _record_incident(self, kind: str, cause: str, count: int = 1) -> None:
        now_ns = time.time_ns()
        period, cause = now_ns // _PERIOD_NS, cause[:_MAX_CAUSE_CHARACTERS]
        with self._lock:
            key = period, kind, _DETAILS.sub("", cause)
            if key not in self._incidents and len(self._incidents) >= _MAX_CAUSES_PER_PERIOD:
                key, cause = (period, kind, ""), "other causes"
            if key not in self._incidents:
                ids = secrets.token_hex(16), secrets.token_hex(8)
                self._incidents[key] = _Incident(Span(*ids, None, INCIDENT, now_ns, now_ns))
            incident = self._incidents[key]
            previous = incident.span
            count += previous.attributes.get("count", 0)
            incident.span = Span(
                previous.trace_id,
                previous.span_id,
                None,
                INCIDENT,
                previous.start_ns,
                max(now_ns, previous.end_ns + 1),
                scope=LOG_SCOPE,
                attributes={"kind": kind, "count": count, "cause": cause},
            )
            incident.is_stored = False
            if (
                incident.logged_at is None
                or time.monotonic() > incident.logged_at + _LOG_INTERVAL_S
            ):
                incident.logged_at = time.monotonic()
                _log.warning(
                    "%s (%s so far this hour): %s", _LOG_MESSAGES[kind], f"{count:,}", cause
                )

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"hoptrace_{name}", description, labels, registry=self._registry)
