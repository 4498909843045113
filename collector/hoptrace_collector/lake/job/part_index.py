"""Finds the parts that a job needs by their ids alone, so that it can leave the others unread."""

from collections.abc import Iterator
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from hoptrace_analysis.facts.tables import TEXT
from hoptrace_collector.lake import fact_files
from hoptrace_collector.lake.job.engine import Frame
from hoptrace_collector.lake.job.workspace import Workspace
from hoptrace_collector.lake.snapshots import Part
from hoptrace_collector.lake.storage import Lake

_IDS = pa.schema({"part": TEXT, "id": TEXT})
# A job reaches the runs that a change joins, then their receivers, then those receivers' senders.
_MAX_HOPS = 3


class PartIndex:
    def __init__(self, workspace: Workspace, parts: list[Part]) -> None:
        self._workspace, self._parts = workspace, parts

    def with_traces(self, traces: Frame) -> list[Part]:
        """Return the parts that hold one of the frame's `trace_id`s."""
        return self._select(self._trace_ids, f"select trace_id from {traces}")

    def with_files(self, names: list[str]) -> list[Part]:
        """Return the parts that have spans in one of these span files."""
        if not names:
            return []
        files = self._workspace.frame("file", names)
        return self._select(self._read("lake_places", "file"), f"select file from {files}")

    def linked_to(self, parts: list[Part], ids: Frame) -> list[Part]:
        """Return `parts`, and those within a few links of them or of the frame's `id`s."""
        if len(parts) == len(self._parts):
            return parts
        index = self._workspace.sql(f"""
            select * from {self._trace_ids}
            union all select * from {self._read("links", "linked_id")}
        """)
        for _ in range(_MAX_HOPS):
            names = self._workspace.frame("part", [part.name for part in parts])
            known = f"select id from {index} where part in (select part from {names})"
            found = self._select(index, f"select id from {ids} union {known}")
            if len(found) == len(parts):
                break
            parts = found
        return parts

    @cached_property
    def _trace_ids(self) -> Frame:
        return self._read("lake_places", "trace_id")

    def _read(self, table: str, column: str) -> Frame:
        task = partial(_read_ids, self._workspace.lake, table, column)
        parts = [part for part in self._parts if table in part.tables]
        return self._workspace.engine.flat_map(parts, task, _IDS)

    def _select(self, index: Frame, ids_sql: str) -> list[Part]:
        if not self._parts:
            return []
        names = set(
            self._workspace.values(f"select distinct part from {index} where id in ({ids_sql})")
        )
        return [part for part in self._parts if part.name in names]


def _read_ids(lake: Lake, table: str, column: str, part: Part) -> Iterator[pa.Table]:
    for chunk in fact_files.read(lake, part.file(table), [column]):
        ids = pc.unique(chunk[column])
        yield pa.table([pa.repeat(part.name, len(ids)), ids], schema=_IDS)
