"""Adds the chunks of new spans that their traces do not have yet."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from hoptrace_analysis.content import prompts
from hoptrace_analysis.facts.run_content import note_question
from hoptrace_analysis.model.span import Span
from hoptrace_collector.store.prompts.chunks import Chunks, Cuts, split

_MIN_PROMPT_BYTES = 4096
_MAX_LATEST_BYTES = 16 * 2**20
_MAX_KNOWN_CHUNKS = 500_000  # About 50 MB.
# Where a span's whole attributes are: their chunk, the first seq that any part of it has, and size.
PROMPT_TYPE = pa.struct({"id": pa.binary(), "first_seq": pa.int64(), "bytes": pa.int64()})
_CHUNK_TYPE = pa.struct(
    {"seq": pa.int64(), "trace_id": pa.string(), "id": pa.binary(), "text": pa.string()}
    | {"children": pa.binary()}
)


class Abridged(NamedTuple):
    spans: list[Span]  # As they are to be stored.
    chunks: dict[int, Chunks]  # Of each one that was abridged, by its index.


class Splitter:
    """Splits prompts, and remembers the latest one of each recent trace. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._traces: OrderedDict[str, tuple[Cuts, int]] = OrderedDict()
        self._bytes = 0

    def split(self, span: Span) -> Chunks | None:
        with self._lock:
            latest = self._take(span.trace_id)
        found = split(span.attributes, _MIN_PROMPT_BYTES, latest)
        if latest:
            size = sum(2 * len(cut.text) for cut in latest.values())  # Whole, and in pieces.
            with self._lock:
                self._take(span.trace_id)  # Another thread may have put one there meanwhile.
                self._traces[span.trace_id] = latest, size
                self._bytes += size
                while self._bytes > _MAX_LATEST_BYTES:
                    self._take(next(iter(self._traces)))
        return found

    def _take(self, trace_id: str) -> Cuts:
        latest, size = self._traces.pop(trace_id, ({}, 0))
        self._bytes -= size
        return latest


def abridge(spans: list[Span], splitter: Splitter | None = None) -> Abridged:
    stored, chunks, splitter = spans.copy(), {}, splitter or Splitter()
    for index, span in enumerate(spans):
        if prompts.is_model_call(span) and (found := splitter.split(span)):
            stored[index], chunks[index] = prompts.abridged(span), found
            note_question(span, stored[index])
    return Abridged(stored, chunks)


@dataclass(slots=True)
class _Trace:
    first_seq: int
    chunk_ids: set[bytes] = field(default_factory=set)


class KnownChunks:
    """The stored chunks of the traces written most recently. Any other is stored once more."""

    def __init__(self) -> None:
        self._traces: OrderedDict[str, _Trace] = OrderedDict()
        self._count = 0

    def add(
        self, first_seq: int, trace_ids: Sequence[str], chunks: dict[int, Chunks]
    ) -> tuple[pa.Array, pa.Table]:
        """Return the spans' `prompt` column, and the chunks to store with them.

        If those are then not committed, the caller must `forget` their traces.
        """
        column: list[Any] = [None] * len(trace_ids)
        rows: list[tuple[Any, ...]] = []
        for index, (root, size, texts, lists) in chunks.items():
            trace_id, seq = trace_ids[index], first_seq + index
            trace = self._traces.setdefault(trace_id, _Trace(seq))
            self._traces.move_to_end(trace_id)
            known = trace.chunk_ids
            self._count -= len(known)
            rows += ((seq, trace_id, key, texts[key], None) for key in texts if key not in known)
            rows += ((seq, trace_id, key, None, lists[key]) for key in lists if key not in known)
            known.update(texts, lists)
            self._count += len(known)
            column[index] = root, trace.first_seq, size
        while self._count > _MAX_KNOWN_CHUNKS and len(self._traces) > 1:
            self.forget([next(iter(self._traces))])
        table = pa.Table.from_struct_array(pa.array(rows, _CHUNK_TYPE))
        return pa.array(column, PROMPT_TYPE), table

    def forget(self, trace_ids: Iterable[str]) -> None:
        for trace_id in trace_ids:
            if trace := self._traces.pop(trace_id, None):
                self._count -= len(trace.chunk_ids)
