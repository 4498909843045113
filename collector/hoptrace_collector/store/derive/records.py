"""Stored rows on their way to the analysis: where each trace lies, and which rows are copies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa

from hoptrace_analysis.facts import batch
from hoptrace_analysis.model import Trace
from hoptrace_analysis.model.span import Span, deduplicate
from hoptrace_collector.store import rows


class Records:
    def __init__(self) -> None:
        self._unread: dict[str, dict[int, Span]] = defaultdict(dict)
        self._seq_ranges: dict[str, tuple[int, int]] = {}
        self._superseded: dict[str, list[int]] = {}

    def add(self, table: pa.Table) -> None:
        """A row that is added twice is one record, and must not be taken for its own copy."""
        for seq, span in zip(table["seq"].to_pylist(), rows.to_spans(table), strict=True):
            self._unread[span.trace_id][seq] = span

    def unread(self) -> list[str]:
        return list(self._unread)

    def read(self, trace_ids: Iterable[str]) -> list[Trace]:
        return batch.read_traces(
            span for trace_id in trace_ids for span in self._distinct(trace_id)
        )

    def superseded(self, trace_ids: Iterable[str]) -> list[int]:
        return [seq for trace_id in trace_ids for seq in self._superseded.get(trace_id, ())]

    def placed(self, facts: dict[str, pa.Table]) -> dict[str, pa.Table]:
        """The same, with the stretch of the spans' table in which each trace lies."""
        traces = facts["traces"]
        ranges = [self._seq_ranges[trace_id] for trace_id in traces["trace_id"].to_pylist()]
        for index, name in enumerate(("first_seq", "last_seq")):
            traces = traces.append_column(name, pa.array([r[index] for r in ranges], pa.int64()))
        return facts | {"traces": traces}

    def _distinct(self, trace_id: str) -> Iterator[Span]:
        records = sorted(self._unread.pop(trace_id, {}).items())
        kept = deduplicate(span for _, span in records)
        if len(kept) < len(records):
            winners = set(kept)
            self._superseded[trace_id] = [seq for seq, span in records if span not in winners]
            records = [record for record in records if record[1] in winners]
        if records:
            self._seq_ranges[trace_id] = (records[0][0], records[-1][0])
        return iter(kept)
