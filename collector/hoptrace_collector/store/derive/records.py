"""Turns stored rows into traces, tracking each trace's range of seqs and its duplicate rows."""

from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from hoptrace_analysis.facts import batch
from hoptrace_analysis.model import Trace
from hoptrace_analysis.model.span import Span, deduplicate
from hoptrace_collector.store import rows


class SpanRecords:
    def __init__(self) -> None:
        self._unread: dict[str, dict[int, Span]] = defaultdict(dict)
        self._seq_ranges: dict[str, tuple[int, int]] = {}
        self._superseded: dict[str, list[int]] = {}

    def add(self, table: pa.Table) -> None:
        """Add rows. A row that is added twice counts once, so it never supersedes itself."""
        for seq, span in zip(table["seq"].to_pylist(), rows.to_spans(table), strict=True):
            self._unread[span.trace_id][seq] = span

    def unread_trace_ids(self) -> list[str]:
        return list(self._unread)

    def read(self, trace_ids: Iterable[str]) -> list[Trace]:
        """Deduplicate these traces' spans and read them through the dialects."""
        distinct = map(self._distinct_spans, trace_ids)
        return [batch.read_trace(spans) for spans in distinct if spans]

    def superseded_seqs(self, trace_ids: Iterable[str]) -> list[int]:
        """Return the seqs of these traces' rows that a better copy of the same span replaces."""
        return [seq for trace_id in trace_ids for seq in self._superseded.get(trace_id, ())]

    def add_seq_ranges(self, facts: dict[str, pa.Table]) -> dict[str, pa.Table]:
        """Return the facts with `first_seq` and `last_seq` added to the table of traces."""
        traces = facts["traces"]
        ranges = [self._seq_ranges[trace_id] for trace_id in traces["trace_id"].to_pylist()]
        for index, name in enumerate(("first_seq", "last_seq")):
            traces = traces.append_column(name, pa.array([r[index] for r in ranges], pa.int64()))
        return facts | {"traces": traces}

    def _distinct_spans(self, trace_id: str) -> list[Span]:
        records = sorted(self._unread.pop(trace_id, {}).items())
        distinct = [span for _, span in records]
        if len({span.span_id for span in distinct}) < len(distinct):
            distinct = deduplicate(distinct)
            retained = set(distinct)
            self._superseded[trace_id] = [seq for seq, span in records if span not in retained]
            records = [record for record in records if record[1] in retained]
        if records:
            self._seq_ranges[trace_id] = (records[0][0], records[-1][0])
        return distinct
