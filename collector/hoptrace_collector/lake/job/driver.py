"""Brings a lake's facts up to date with its spans.

The driver handles only file names and counts. Spans and facts stay in the engine.
"""

import bisect
import itertools
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from hoptrace._pricing.custom_prices import CustomPrices
from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts.tables import TEXT
from hoptrace_collector.lake import custom_prices, snapshots, span_files
from hoptrace_collector.lake.job import plan, tasks
from hoptrace_collector.lake.job.engine import Engine, Frame
from hoptrace_collector.lake.job.workspace import SAVED_FILES, Workspace, save_tables
from hoptrace_collector.lake.snapshots import TRACE_LOCATIONS, Part, Snapshot, SpanFile, Versions
from hoptrace_collector.lake.storage import Lake, LakeUnreachableError

_BATCHES_PER_PART = 32
# The bytes of span files for each SQL partition. SQL sees only their keys, which are far smaller.
_BYTES_PER_PARTITION = 256 * 2**20
_FILE_NAMES = pa.schema({"file": TEXT})
_RUN_IDS = pa.schema({"run_id": TEXT})


@dataclass(frozen=True, slots=True)
class JobResult:
    # Numbers of span files: attributed by this job, deleted since the last job, and in the lake.
    attributed: int
    deleted: int
    total: int


def attribute_lake(
    lake: Lake,
    start_engine: Callable[[int], AbstractContextManager[Engine]],
    batch_weight: int,
    since_ns: int | None = None,
) -> JobResult:
    """Attribute the spans that have changed, and also all spans since `since_ns`.

    `start_engine` is given the number of SQL partitions, and is called only if there is work to do.
    `batch_weight` is the approximate bytes of spans that one task holds in memory.
    """
    prices = custom_prices.read_from_lake(lake.check())
    versions, parsed_prices = Versions.current(prices.version()), prices.parse()
    base = _load_base_snapshot(lake, versions)
    sizes = span_files.list_files(lake)
    unchanged_files = {
        name: file
        for name, file in base.span_files.items()
        if sizes.get(name) == file.size and (since_ns is None or file.last_ns < since_ns)
    }
    new_files = {name: size for name, size in sizes.items() if name not in unchanged_files}
    if new_files or len(unchanged_files) < len(base.span_files) or not base.number:
        job = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        folder = f"{snapshots.FACTS_FOLDER}/{job}"
        try:
            with start_engine(2 + sum(sizes.values()) // _BYTES_PER_PARTITION) as engine:
                workspace = Workspace(engine, lake, f"{folder}/_scratch", batch_weight)
                files, parts = _Job(workspace, folder, base, parsed_prices).run(
                    unchanged_files, new_files
                )
        finally:
            with suppress(LakeUnreachableError):
                lake.delete_folder(f"{folder}/_scratch")
        _publish(lake, job, Snapshot(base.number, versions, prices.text(), files, parts))
    snapshots.delete_unused(lake)
    return JobResult(len(new_files), len(base.span_files.keys() - sizes.keys()), len(sizes))


def _load_base_snapshot(lake: Lake, versions: Versions) -> Snapshot:
    """Return the latest snapshot if the job can build on it, or else an empty one."""
    with suppress(snapshots.DamagedFactsError):
        snapshot = snapshots.read_latest(lake)
        if snapshot and snapshot.versions == versions and snapshots.is_complete(lake, snapshot):
            return snapshot
    return Snapshot(0, versions, "", {}, [])


def _publish(lake: Lake, job: str, snapshot: Snapshot) -> None:
    """Commit a snapshot, whose `number` is still that of the snapshot that it was built on."""
    latest = _load_base_snapshot(lake, snapshot.versions)
    if latest.number > snapshot.number:
        sizes = span_files.list_files(lake)
        covers_as_much = all(
            latest.covers_file(name, sizes[name]) for name in snapshot.span_files if name in sizes
        )
        if covers_as_much and latest.span_files.keys() - sizes.keys() <= snapshot.span_files.keys():
            return  # Another job has already committed a result that is at least as recent.
    if not snapshots.is_complete(lake, snapshot):
        raise HoptraceError(f"files of {lake.address} were deleted during the job; run it again")
    snapshots.commit(lake, replace(snapshot, number=snapshots.next_number(lake)), job)


class _Job:
    def __init__(
        self, workspace: Workspace, folder: str, base: Snapshot, prices: CustomPrices
    ) -> None:
        self._workspace, self._engine, self._lake = workspace, workspace.engine, workspace.lake
        self._folder, self._base = folder, base
        self._derive = partial(
            tasks.derive_part, workspace.lake, workspace.scratch_folder, base.versions, prices
        )

    def run(
        self, unchanged_files: dict[str, SpanFile], new_files: dict[str, int]
    ) -> tuple[dict[str, SpanFile], list[Part]]:
        """Attribute the new files, and return the span files and parts of the new snapshot."""
        workspace, old_parts = self._workspace, self._base.parts
        new_locations = self._engine.flat_map(
            list(new_files), partial(tasks.locate_traces, self._lake), TRACE_LOCATIONS
        )
        dropped = [name for name in self._base.span_files if name not in unchanged_files]
        dropped_files = self._engine.flat_map(
            [pa.table([dropped], schema=_FILE_NAMES)], _as_list, _FILE_NAMES
        )
        old_locations = self._load_keys("lake_places", old_parts, [])
        changed = workspace.sql(f"""
            select trace_id from {new_locations}
            union select trace_id from {old_locations} semi join {dropped_files} using (file)
        """)
        columns = ", ".join(TRACE_LOCATIONS.names)
        locations = workspace.sql(f"""
            select {columns} from {new_locations}
            union all select {columns} from {old_locations} anti join {dropped_files} using (file)
        """)
        new_parts = self._attribute(plan.plan_first_pass(workspace, locations, changed))

        stale = plan.find_stale_nodes(workspace, old_locations, changed)
        stale_names = self._select_values(f"select distinct part from {stale}") if old_parts else []
        nearby_parts = _overlapping_parts(
            old_parts, new_parts + [part for part in old_parts if part.name in stale_names]
        )
        parts_with_lone_calls = [part for part in nearby_parts + new_parts if part.has_lone_calls]
        new_part_locations = self._load_keys("lake_places", [], new_parts)
        keys = plan.KeyFrames(
            workspace.sql(
                f"select * from {old_locations} union all select * from {new_part_locations}"
            ),
            self._load_keys("links", old_parts, new_parts),
            self._load_keys(
                "call_keys",
                _overlapping_parts(nearby_parts, parts_with_lone_calls),
                _overlapping_parts(new_parts, parts_with_lone_calls),
            ),
        )
        requests, outdated = plan.plan_second_pass(workspace, keys, changed, stale)
        new_parts += self._attribute(requests)
        files = unchanged_files | self._describe_span_files(new_locations, new_files)
        return files, self._merge(new_parts, outdated)

    def _select_values(self, select: str) -> list[object]:
        rows = self._engine.collect(self._workspace.sql(select))
        return [value for row in rows for value in row.values()]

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
        [batch_count] = self._select_values(f"select count(distinct batch) from {requests}")
        assert isinstance(batch_count, int)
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

    def _merge(self, new_parts: list[Part], outdated: Frame) -> list[Part]:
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
        retained: list[Part] = []
        to_merge = list(new_parts)
        for part in self._base.parts:
            is_retained = part.name not in outdated_run_files and part.weight >= capacity // 4
            (retained if is_retained else to_merge).append(part)
        groups: list[list[tuple[Part, str | None]]] = []
        weight = capacity
        for part in sorted(to_merge, key=lambda part: part.first_ns):
            if weight + part.weight > capacity or not groups:
                groups.append([])
                weight = 0
            groups[-1].append((part, outdated_run_files.get(part.name)))
            weight += part.weight
        merge = partial(tasks.merge_parts, self._lake, self._folder)
        merged = self._collect_parts(self._engine.flat_map(groups, merge, tasks.PARTS))
        return sorted(retained + merged, key=lambda part: (part.first_ns, part.name))


def _as_list(table: pa.Table) -> list[pa.Table]:
    return [table]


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
