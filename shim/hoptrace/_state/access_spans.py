"""Records the spans of reads, writes and searches of shared state, for any backend."""

import os
import time
from collections.abc import Iterable
from typing import Any

from opentelemetry import trace

from hoptrace._capture.redact import is_secret_name
from hoptrace._capture.serialize import capture, digest, sanitize
from hoptrace._guard import Guard, safe_str
from hoptrace._protocol import semconv, stamps
from hoptrace._protocol.stamps import Stamp, StoredStamp, Write
from hoptrace._settings import MASK
from hoptrace._tracing import spans, turns
from hoptrace._tracing.turns import Turn

# Stands for a value that is absent, deleted or unknown, since None is a valid value.
MISSING: Any = object()
_GUARD = Guard("trace shared state")


def key_text(key: object) -> str:
    return key.decode(errors="replace") if isinstance(key, bytes) else safe_str(key)


class PendingWrite:
    """A write in progress. Use it as a `with` block around the backend's operation."""

    def __init__(self, name: str, key: object, turn: Turn | None) -> None:
        self.stamp: str | None = None
        self._name_and_key = (name, key_text(key))
        self._turn = turn
        self._span: trace.Span = trace.INVALID_SPAN
        self._version = ""

    @property
    def based_on(self) -> str | None:
        """The version that the writing turn last saw, or None if it has not seen the key."""
        return self._turn.versions_seen.get(self._name_and_key) if self._turn else None

    def start(
        self, operation: str, payload: object, new_value: object, is_detected_later: bool
    ) -> None:
        turn = self._turn
        attributes = _state_attributes(operation, *self._name_and_key, turn)
        if payload is not MISSING:
            attributes |= capture(semconv.INPUT, payload)
            if semconv.INPUT in attributes and is_secret_name(self._name_and_key[1]):
                attributes[semconv.INPUT] = MASK
        if (based_on := self.based_on) is not None:
            attributes[semconv.STATE_BASED_ON] = based_on
        parent = None
        if turn and is_detected_later:
            parent = spans.parent_context(turn.span.get_span_context())
        self._span = spans.start(f"{operation} {self._name_and_key[0]}", attributes, parent)
        span = self._span.get_span_context()
        # With tracing off, a version still has to differ from the last, for optimistic writes.
        self._version = trace.format_span_id(span.span_id) if span.is_valid else os.urandom(8).hex()
        size = attributes.get(semconv.INPUT + semconv.SIZE)
        trace_id = trace.format_trace_id(span.trace_id)
        write = Write(trace_id, self._version, turn.agent if turn else None, time.time_ns(), size)
        if new_value is payload:
            value_digest = attributes.get(semconv.INPUT + semconv.DIGEST)
        else:
            value_digest = None if new_value is MISSING else digest(new_value)
        self.stamp = Stamp(value_digest, (write,)).to_json()

    def stamp_appended_to(self, previous: StoredStamp) -> str | None:
        """Return the stamp for a write that adds to the value, which keeps the earlier writes."""
        with _GUARD:
            stamp = stamps.parse(self.stamp)
            return Stamp(stamp.digest, stamps.parse(previous).writes + stamp.writes).to_json()
        return self.stamp

    def record_success(self, previous: StoredStamp) -> None:
        """Record which version the write replaced, and that its turn has seen the new one."""
        with _GUARD:
            self._span.set_attribute(semconv.STATE_REPLACES, stamps.parse(previous).version)
            if self._turn:
                self._turn.versions_seen[self._name_and_key] = self._version

    def record_rejection(self) -> None:
        self._span.set_attribute(semconv.STATE_REJECTED, True)

    def __enter__(self) -> "PendingWrite":
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.record_rejection()
        spans.end(self._span, error)


def start_write(
    name: str,
    operation: str,
    key: object,
    payload: object,
    new_value: object,
    writer: Turn | None = None,
) -> PendingWrite:
    """Start the span of a write, and prepare its stamp.

    `payload` is what was written. `new_value` is the key's value afterwards, or MISSING if that is
    unknown. The write is by the running turn, unless it was detected afterwards and has a `writer`.
    """
    pending = PendingWrite(name, key, writer or turns.current_turn())
    with _GUARD:
        pending.start(operation, payload, new_value, is_detected_later=writer is not None)
    return pending


def record_read(name: str, key: object, value: object, stored_stamp: StoredStamp) -> None:
    """Record a read, linked to the writes that it saw. A turn records each version only once."""
    with _GUARD:
        stamp, turn = stamps.parse(stored_stamp), turns.current_turn()
        name_and_key = (name, key_text(key))
        if turn:
            if turn.versions_seen.get(name_and_key) == stamp.version:
                return
            turn.versions_seen[name_and_key] = stamp.version
        if not spans.in_trace():
            return
        # If the value does not match its stamp, untraced code changed it: the writer is unknown.
        if stamp.digest is not None and (value is MISSING or digest(value) != stamp.digest):
            stamp = Stamp()
        attributes = _state_attributes("read", *name_and_key, turn)
        attributes[semconv.STATE_VERSION] = stamp.version
        spans.end(spans.start(f"read {name}", attributes, links=[w.link() for w in stamp.writes]))


def record_search(name: str, query: object, results: Iterable[tuple[str, StoredStamp]]) -> None:
    """Record a search, linked to the writes of the records that it returned."""
    with _GUARD:
        hits = {key: stamps.parse(stamp) for key, stamp in results}
        attributes = _state_attributes("search", name, None, turns.current_turn())
        attributes |= capture(semconv.INPUT, query)
        attributes[semconv.STATE_IDS] = [sanitize(key) for key in hits]
        links = [write.link() for stamp in hits.values() for write in stamp.writes]
        spans.end(spans.start(f"search {name}", attributes, links=links))


def _state_attributes(
    operation: str, name: str, key: str | None, turn: Turn | None
) -> spans.Attributes:
    attributes = {semconv.STATE_OPERATION: operation, semconv.STATE_NAME: name}
    if key is not None:
        attributes[semconv.STATE_KEY] = sanitize(key)
    if turn is not None:
        attributes[semconv.AGENT_NAME] = turn.agent
    return attributes
