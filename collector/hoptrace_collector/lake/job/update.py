"""The steps of one job, from the span files that changed to the contents of a new snapshot."""

import bisect
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa

from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS
from hoptrace_analysis.attribution.settings import Settings
from hoptrace_analysis.facts.tables import TEXT
from hoptrace_collector.lake.job import plan, rewriting, tasks
from hoptrace_collector.lake.job.engine import Frame
from hoptrace_collector.lake.job.part_index import PartIndex
from hoptrace_collector.lake.job.workspace import SAVED_FILES, Workspace, save_tables
from hoptrace_collector.lake.snapshots import TRACE_LOCATIONS, Part, Snapshot, SpanFile
from hoptrace_collector.lake.storage import Lake

_BATCHES_PER_PART = 32
_RUN_IDS = pa.schema({"run_id": TEXT})


class Update:
    def __init__(self, workspace: Workspace, base: Snapshot, settings: Settings) -> None:
        self._workspace, self._engine, self._lake = workspace, workspace.engine, workspace.lake
        self._base = base
        self._index = PartIndex(workspace, base.parts)
        self._derive = partial(
            tasks.derive_part, workspace.lake, workspace.scratch_folder, base.versions, settings
        )

    def run(
        self,
        unchanged_files: dict[str, SpanFile],
        new_files: dict[str, int],
        deleted_traces: Collection[str],
    ) -> Snapshot:
        """Return the base snapshot with the new files, and without the deleted traces."""
        workspace = self._workspace
        new_locations = self._engine.flat_map(
            list(new_files), partial(tasks.locate_traces, self._lake), TRACE_LOCATIONS
        )
        dropped = [name for name in self._base.span_files if name not in unchanged_files]
        dropped_files = workspace.frame("file", dropped)
        deleted = workspace.frame("trace_id", deleted_traces)
        dropped_locations = self._load_keys("lake_places", self._index.with_files(dropped), [])
        changed = workspace.sql(f"""
            select trace_id from {new_locations} union select trace_id from {deleted}
            union select trace_id from {dropped_locations} semi join {dropped_files} using (file)
        """)
        stale_parts = self._index.with_traces(changed)
        old_locations = self._load_keys("lake_places", stale_parts, [])
        columns = ", ".join(TRACE_LOCATIONS.names)
        locations = workspace.sql(f"""
            select {columns} from {new_locations}
            union all select {columns} from {old_locations} anti join {dropped_files} using (file)
        """)
        kept = workspace.sql(f"select * from {locations} anti join {deleted} using (trace_id)")
        new_parts = self._attribute(plan.plan_first_pass(workspace, kept, changed))

        stale = plan.find_stale_nodes(workspace, old_locations, changed)
        keys = self._load_related_keys(stale_parts, new_parts, changed)
        requests, outdated = plan.plan_second_pass(workspace, keys, changed, stale)
        new_parts += self._attribute(requests)

        files = unchanged_files | self._describe_span_files(new_locations, new_files)
        if deleted_traces:
            holders = f"select distinct file from {locations} semi join {deleted} using (trace_id)"
            groups = [[name] for name in workspace.values(holders)]
        else:
            groups = rewriting.plan_merges(files)
        files, replaced = rewriting.rewrite(workspace, files, groups, deleted_traces)
        return replace(
            self._base,
            span_files=files,
            parts=self._merge(new_parts, outdated, replaced),
            replaced=replaced,
            is_deletion=bool(deleted_traces and replaced),
        )

    def _load_related_keys(
        self, stale_parts: list[Part], new_parts: list[Part], changed: Frame
    ) -> plan.KeyFrames:
        """Load the keys of the new parts, and of the old ones that a link or a call may reach."""
        nearby = _overlapping_parts(self._base.parts, new_parts + stale_parts)
        with_lone_calls = [part for part in nearby + new_parts if part.has_lone_calls]
        with_copies = _overlapping_parts(nearby, with_lone_calls)
        new_links = self._load_keys("links", [], new_parts)
        ids = self._workspace.sql(
            f"select trace_id as id from {changed} union select linked_id from {new_links}"
        )
        seeds = {part.name: part for part in stale_parts + with_copies}
        related = self._index.linked_to(list(seeds.values()), ids)
        old_links = self._load_keys("links", related, [])
        return plan.KeyFrames(
            self._load_keys("lake_places", related, new_parts),
            self._workspace.sql(f"select * from {old_links} union all select * from {new_links}"),
            self._load_keys(
                "call_keys", with_copies, _overlapping_parts(new_parts, with_lone_calls)
            ),
        )

    def _load_keys(self, table: str, old_parts: list[Part], new_parts: list[Part]) -> Frame:
        """Load one table of these parts, with the columns that `plan.KeyFrames` describes."""
        sources = [(part, False) for part in old_parts] + [(part, True) for part in new_parts]
        return self._engine.flat_map(
            [source for source in sources if table in source[0].tables],
            partial(tasks.read_keys, self._lake, table),
            tasks.key_schema(table),
        )

    def _attribute(self, requests: Frame) -> list[Part]:
        """Fetch the requested spans, group them into batches, and derive a part from each."""
        requests, count = self._workspace.materialise(requests, plan.REQUESTS)
        if not count:
            return []
        [batch_count] = self._workspace.values(f"select count(distinct batch) from {requests}")
        fetch = partial(tasks.fetch_spans, self._lake)
        packets = self._engine.map_groups(requests, "file", fetch, tasks.PACKETS, batch_count)
        return self._collect_parts(
            self._engine.map_groups(packets, "batch", self._derive, tasks.PARTS, batch_count)
        )

    def _collect_parts(self, frame: Frame) -> list[Part]:
        return [Part(**row) for row in self._engine.collect(frame)]

    def _describe_span_files(
        self, new_locations: Frame, sizes: dict[str, int]
    ) -> dict[str, SpanFile]:
        """Describe each new span file by its size and time range."""
        ranges = self._workspace.sql(f"""
            select file, min(first_ns) as low, max(last_ns) as high
            from {new_locations} group by file
        """)
        times = {row["file"]: (row["low"], row["high"]) for row in self._engine.collect(ranges)}
        return {name: SpanFile(size, *times.get(name, (0, 0))) for name, size in sizes.items()}

    def _merge(
        self, new_parts: list[Part], outdated: Frame, replaced: dict[str, str | None]
    ) -> list[Part]:
        """Merge the new parts, and any small or partly outdated old ones, into a few large ones."""
        runs = self._workspace.sql(f"""
            select split_part(node, '/', 1) as part, split_part(node, '/', 2) as run_id
            from {outdated}
        """)
        task = partial(_save_runs, self._lake, self._workspace.scratch_folder)
        partitions = len(new_parts) // _BATCHES_PER_PART + 1
        saved = self._engine.collect(
            self._engine.map_groups(runs, "part", task, SAVED_FILES, partitions)
        )
        outdated_run_files = {row["file"].split("/")[-2]: row["file"] for row in saved}

        capacity = _BATCHES_PER_PART * self._workspace.batch_weight
        to_rewrite = {part.name for part in self._index.with_files(list(replaced))}
        to_rewrite.update(outdated_run_files)
        retained: list[Part] = []
        to_merge = list(new_parts)
        for part in self._base.parts:
            is_retained = part.name not in to_rewrite and part.weight >= capacity // 4
            (retained if is_retained else to_merge).append(part)
        groups: list[list[tuple[Part, str | None]]] = []
        weight = capacity
        for part in sorted(to_merge, key=lambda part: part.first_ns):
            if weight + part.weight > capacity or not groups:
                groups.append([])
                weight = 0
            groups[-1].append((part, outdated_run_files.get(part.name)))
            weight += part.weight
        merge = partial(tasks.merge_parts, self._lake, self._workspace.folder, replaced)
        merged = self._collect_parts(self._engine.flat_map(groups, merge, tasks.PARTS))
        return sorted(retained + merged, key=lambda part: (part.first_ns, part.name))


def _save_runs(lake: Lake, scratch: str, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Save one part's outdated run ids, in a folder that is named after the part."""
    runs = pa.concat_tables(tables)
    return save_tables(lake, f"{scratch}/{runs['part'][0].as_py()}", _RUN_IDS, [runs])


def _overlapping_parts(parts: list[Part], others: list[Part]) -> list[Part]:
    """Return the parts close enough in time to `others` to hold a copy of one of their calls."""
    others = sorted(others, key=lambda other: other.first_ns)
    starts = [other.first_ns - SAME_RESPONSE_NS for other in others]
    ends = list(itertools.accumulate((other.last_ns + SAME_RESPONSE_NS for other in others), max))
    return [
        part
        for part in parts
        if (started := bisect.bisect_right(starts, part.last_ns))
        and ends[started - 1] >= part.first_ns
    ]
