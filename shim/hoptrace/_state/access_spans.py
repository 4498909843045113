"""The spans of reads and writes, whatever holds the data."""

import os
import time
from collections.abc import Iterable
from typing import Any

from opentelemetry import trace

from hoptrace._capture.redact import is_secret_name
from hoptrace._capture.serialize import capture, clean, digest
from hoptrace._guard import Guard, describe
from hoptrace._protocol import semconv, stamps
from hoptrace._protocol.stamps import Stamp, Write
from hoptrace._settings import MASK
from hoptrace._tracing import spans, turns
from hoptrace._tracing.turns import Turn

MISSING: Any = object()
Text = str | bytes | None  # A stamp, as it is stored.
_TRACING = Guard("trace shared state")


def key_text(key: object) -> str:
    return key.decode(errors="replace") if isinstance(key, bytes) else describe(key)


class Writing:
    """A write under way. Use it as a block, around the store's own operation."""

    def __init__(self, name: str, key: object, turn: Turn | None) -> None:
        self.stamp: str | None = None
        self._seen_as = (name, key_text(key))
        self._turn = turn
        self._span: trace.Span = trace.INVALID_SPAN
        self._version = ""

    @property
    def based_on(self) -> str | None:
        """The version that this turn last saw. None if it has not looked."""
        return self._turn.versions_seen.get(self._seen_as) if self._turn else None

    def start(self, operation: str, payload: object, whole: object, is_late: bool) -> None:
        turn = self._turn
        attributes = _attributes(operation, *self._seen_as, turn)
        if payload is not MISSING:
            attributes |= capture(semconv.INPUT, payload)
            if semconv.INPUT in attributes and is_secret_name(self._seen_as[1]):
                attributes[semconv.INPUT] = MASK
        if (based_on := self.based_on) is not None:
            attributes[semconv.STATE_BASED_ON] = based_on
        parent = spans.under(turn.span.get_span_context()) if turn and is_late else None
        self._span = spans.start(f"{operation} {self._seen_as[0]}", attributes, parent)
        span = self._span.get_span_context()
        # With tracing off, a version still has to differ from the last, for optimistic writes.
        self._version = trace.format_span_id(span.span_id) if span.is_valid else os.urandom(8).hex()
        size = attributes.get(semconv.INPUT + semconv.SIZE)
        trace_id = trace.format_trace_id(span.trace_id)
        write = Write(trace_id, self._version, turn.agent if turn else None, time.time_ns(), size)
        if whole is payload:
            checked = attributes.get(semconv.INPUT + semconv.DIGEST)
        else:
            checked = None if whole is MISSING else digest(whole)
        self.stamp = Stamp(checked, (write,)).text()

    def after(self, previous: Text) -> str | None:
        """The stamp for a write that adds to the value, so that the earlier writes still count."""
        with _TRACING:
            own = stamps.parse(self.stamp)
            return Stamp(own.digest, stamps.parse(previous).writes + own.writes).text()
        return self.stamp

    def replaced(self, previous: Text) -> None:
        with _TRACING:
            self._span.set_attribute(semconv.STATE_REPLACES, stamps.parse(previous).version)
            if self._turn:
                self._turn.versions_seen[self._seen_as] = self._version

    def rejected(self) -> None:
        self._span.set_attribute(semconv.STATE_REJECTED, True)

    def __enter__(self) -> "Writing":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.rejected()
        spans.end(self._span, error)


def write(
    name: str,
    operation: str,
    key: object,
    payload: object,
    whole: object,
    by: Turn | None = None,
) -> Writing:
    """Begin a write, by the running turn or, if it is noticed after the fact, by that one.

    `payload` is what was written, and `whole` the value that it leaves, if that is known.
    """
    writing = Writing(name, key, by or turns.current_turn())
    with _TRACING:
        writing.start(operation, payload, whole, is_late=by is not None)
    return writing


def read(name: str, key: object, value: object, stamp: Text) -> None:
    """A turn's repeated reads of one version are recorded once."""
    with _TRACING:
        found, turn = stamps.parse(stamp), turns.current_turn()
        seen_as = (name, key_text(key))
        if turn:
            if turn.versions_seen.get(seen_as) == found.version:
                return
            turn.versions_seen[seen_as] = found.version
        if not spans.in_trace():
            return
        # Code that is not traced may have written since. Its value is not the stamped write's.
        if found.digest is not None and (value is MISSING or digest(value) != found.digest):
            found = Stamp()
        attributes = _attributes("read", *seen_as, turn) | {semconv.STATE_VERSION: found.version}
        spans.end(spans.start(f"read {name}", attributes, links=[w.link() for w in found.writes]))


def search(name: str, query: object, found: Iterable[tuple[str, Text]]) -> None:
    with _TRACING:
        hits = {key: stamps.parse(stamp) for key, stamp in found}
        attributes = _attributes("search", name, None, turns.current_turn())
        attributes |= capture(semconv.INPUT, query) | {
            semconv.STATE_IDS: [clean(key) for key in hits]
        }
        links = [write.link() for stamp in hits.values() for write in stamp.writes]
        spans.end(spans.start(f"search {name}", attributes, links=links))


def _attributes(operation: str, name: str, key: str | None, turn: Turn | None) -> spans.Attributes:
    attributes = {semconv.STATE_OPERATION: operation, semconv.STATE_NAME: name}
    if key is not None:
        attributes[semconv.STATE_KEY] = clean(key)
    if turn is not None:
        attributes[semconv.AGENT_NAME] = turn.agent
    return attributes
