"""Traced shared state."""

import threading
import time
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from typing import Any, TypeVar

from opentelemetry import trace

from hoptrace import _names, _spans, _turns
from hoptrace._capture import capture, clean
from hoptrace._guard import Guard, describe
from hoptrace._links import handoff_link

K = TypeVar("K")
V = TypeVar("V")
_TRACING = Guard("trace shared state")


@dataclass(frozen=True, slots=True)
class _Write:
    version: int
    link: trace.Link | None


_UNWRITTEN = _Write(0, None)


class State(MutableMapping[K, V]):
    """Wraps a mapping that agents share. A read records which write it saw.

    A turn's repeated reads of one version are recorded once.
    """

    def __init__(self, data: MutableMapping[K, V] | None = None, name: str = "state") -> None:
        self._data: MutableMapping[K, V] = {} if data is None else data
        self._name = name
        self._writes: dict[K, _Write] = {}
        # Keeps a value and the record of its write in step.
        self._lock = threading.RLock()

    def __getitem__(self, key: K) -> V:
        with self._lock:
            try:
                return self._data[key]
            finally:
                self._note_read(key)

    def __setitem__(self, key: K, value: V) -> None:
        with self._lock, _spans.current(span := self._start_write("write", key, value)):
            self._data[key] = value
            self._note_write(key, span)

    def __delitem__(self, key: K) -> None:
        with self._lock:
            if key not in self._data:
                raise KeyError(key)
            with _spans.current(span := self._start_write("delete", key, None)):
                del self._data[key]
                self._note_write(key, span)

    def __contains__(self, key: Any) -> bool:
        found = key in self._data
        if not found:
            self._note_read(key)  # An agent that polls for a key is waiting for its write.
        return found

    def __iter__(self) -> Iterator[K]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def clear(self) -> None:
        for key in list(self._data):
            del self[key]

    def setdefault(self, key: K, default: Any = None) -> Any:
        with self._lock:
            return super().setdefault(key, default)

    def __repr__(self) -> str:
        return f"hoptrace.State({self._data!r}, name={self._name!r})"

    def _start(
        self, operation: str, key: K, details: _spans.Attributes, write: _Write
    ) -> trace.Span:
        attributes = {
            _names.STATE_OPERATION: operation,
            _names.STATE_NAME: self._name,
            _names.STATE_KEY: clean(describe(key)),
            _names.STATE_VERSION: write.version,
        }
        return _spans.start(
            f"{operation} {self._name}",
            attributes | details | _turns.owner(),
            links=[write.link] if write.link else (),
        )

    def _start_write(self, operation: str, key: K, value: object) -> trace.Span:
        with _TRACING:
            details = capture(_names.INPUT, value) if operation == "write" else {}
            turn = _turns.current_turn()
            if turn and (seen := turn.versions_seen.get((id(self), key))) is not None:
                details[_names.STATE_BASED_ON] = seen
            version = self._writes.get(key, _UNWRITTEN).version + 1
            return self._start(operation, key, details, _Write(version, None))
        return trace.INVALID_SPAN

    def _note_write(self, key: K, span: trace.Span) -> None:
        with _TRACING:
            turn = _turns.current_turn()
            size = getattr(span, "attributes", {}).get(_names.INPUT + _names.SIZE)
            writer = turn.agent if turn else None
            link = handoff_link("state", span.get_span_context(), writer, time.time_ns(), size)
            write = self._writes[key] = _Write(self._writes.get(key, _UNWRITTEN).version + 1, link)
            if turn:
                turn.versions_seen[id(self), key] = write.version

    def _note_read(self, key: K) -> None:
        with _TRACING:
            write = self._writes.get(key, _UNWRITTEN)
            if turn := _turns.current_turn():
                if turn.versions_seen.get((id(self), key)) == write.version:
                    return
                turn.versions_seen[id(self), key] = write.version
            if _spans.in_trace():
                _spans.end(self._start("read", key, {}, write))
