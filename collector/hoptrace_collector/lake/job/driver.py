"""Brings a lake's facts up to date with its spans. Only names of files pass through here."""

import bisect
import itertools
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts.tables import TEXT
from hoptrace_analysis.pricing.custom_prices import CustomPrices
from hoptrace_collector.lake import custom_prices, snapshots, span_files
from hoptrace_collector.lake.job import plan, tasks
from hoptrace_collector.lake.job.engine import Engine, Frame
from hoptrace_collector.lake.job.workspace import SAVED, Workspace, save
from hoptrace_collector.lake.snapshots import PLACES, Part, Snapshot, SpanFile, Versions
from hoptrace_collector.lake.storage import Lake, UnreachableError

_BATCHES_PER_PART = 32
# Of files of spans. Their keys, which are all that SQL sees, are far smaller.
_BYTES_PER_SHARE = 256 * 2**20
_FILES = pa.schema({"file": TEXT})
_RUNS = pa.schema({"run_id": TEXT})


@dataclass(frozen=True, slots=True)
class Outcome:
    # Files of spans: those attributed now, those that have gone since the last job, and all.
    taken: int
    gone: int
    total: int


def attribute(
    lake: Lake,
    engine: Callable[[int], AbstractContextManager[Engine]],
    batch_weight: int,
    since_ns: int | None = None,
) -> Outcome:
    """Attribute what has changed, and the spans since that time. With none, no engine starts."""
    prices = custom_prices.of_lake(lake.check())
    versions, book = Versions.current(prices.version()), prices.book()
    base = _usable(lake, versions)
    sizes = span_files.files(lake)
    kept = {
        name: file
        for name, file in base.spans.items()
        if sizes.get(name) == file.size and (since_ns is None or file.last_ns < since_ns)
    }
    new = {name: size for name, size in sizes.items() if name not in kept}
    if new or len(kept) < len(base.spans) or not base.number:
        job = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        folder = f"{snapshots.FACTS}/{job}"
        try:
            with engine(2 + sum(sizes.values()) // _BYTES_PER_SHARE) as running:
                space = Workspace(running, lake, f"{folder}/_scratch", batch_weight)
                spans, parts = _Job(space, folder, base, book).run(kept, new)
        finally:
            with suppress(UnreachableError):
                lake.delete_folder(f"{folder}/_scratch")
        _publish(lake, job, Snapshot(base.number, versions, prices.text(), spans, parts))
    snapshots.sweep(lake)
    return Outcome(len(new), len(base.spans.keys() - sizes.keys()), len(sizes))


def _usable(lake: Lake, versions: Versions) -> Snapshot:
    """The latest snapshot if it can be built on, else an empty one."""
    with suppress(snapshots.DamagedError):
        found = snapshots.latest(lake)
        if found and found.versions == versions and snapshots.is_whole(lake, found):
            return found
    return Snapshot(0, versions, "", {}, [])


def _publish(lake: Lake, job: str, made: Snapshot) -> None:
    """`made` has the number of the snapshot that it was built on."""
    rival = _usable(lake, made.versions)
    if rival.number > made.number:
        now = span_files.files(lake)
        is_as_good = all(rival.covers(name, now[name]) for name in made.spans if name in now)
        if is_as_good and rival.spans.keys() - now.keys() <= made.spans.keys():
            return  # Another job has overtaken this one.
    if not snapshots.is_whole(lake, made):
        raise HoptraceError(f"files of {lake.address} were deleted during the job; run it again")
    snapshots.commit(lake, replace(made, number=snapshots.next_number(lake)), job)


class _Job:
    def __init__(self, space: Workspace, folder: str, base: Snapshot, prices: CustomPrices) -> None:
        self._space, self._engine, self._lake = space, space.engine, space.lake
        self._folder, self._base = folder, base
        self._derive = partial(tasks.derive, space.lake, space.scratch, base.versions, prices)

    def run(
        self, kept: dict[str, SpanFile], new: dict[str, int]
    ) -> tuple[dict[str, SpanFile], list[Part]]:
        space, old = self._space, self._base.parts
        located = self._engine.spread(list(new), partial(tasks.locate, self._lake), PLACES)
        gone = [pa.table([[name for name in self._base.spans if name not in kept]], schema=_FILES)]
        gone_files = self._engine.spread(gone, _just, _FILES)
        old_places = self._keys("lake_places", old, [])
        changed = space.sql(f"""
            select trace_id from {located}
            union select trace_id from {old_places} semi join {gone_files} using (file)
        """)
        columns = ", ".join(PLACES.names)
        places = space.sql(f"""
            select {columns} from {located}
            union all select {columns} from {old_places} anti join {gone_files} using (file)
        """)
        fresh = self._attribute(plan.first_pass(space, places, changed))

        stale = plan.disturbed(space, old_places, changed)
        names = self._values(f"select distinct part from {stale}") if old else []
        near = _overlapping(old, fresh + [part for part in old if part.name in names])
        lone = [part for part in near + fresh if part.has_lone_calls]
        fresh_places = self._keys("lake_places", [], fresh)
        keys = plan.Keys(
            space.sql(f"select * from {old_places} union all select * from {fresh_places}"),
            self._keys("links", old, fresh),
            self._keys("call_keys", _overlapping(near, lone), _overlapping(fresh, lone)),
        )
        requests, outdated = plan.second_pass(space, keys, changed, stale)
        fresh += self._attribute(requests)
        return kept | self._span_files(located, new), self._merge(fresh, outdated)

    def _values(self, select: str) -> list[object]:
        rows = self._engine.collect(self._space.sql(select))
        return [value for row in rows for value in row.values()]

    def _keys(self, table: str, old: list[Part], fresh: list[Part]) -> Frame:
        sources = [(part, False) for part in old] + [(part, True) for part in fresh]
        return self._engine.spread(
            [source for source in sources if table in source[0].tables],
            partial(tasks.keys, self._lake, table),
            tasks.key_schema(table),
        )

    def _attribute(self, requests: Frame) -> list[Part]:
        requests, count = self._space.keep(requests, plan.REQUESTS)
        if not count:
            return []
        [batches] = self._values(f"select count(distinct batch) from {requests}")
        assert isinstance(batches, int)
        fetch = partial(tasks.fetch, self._lake)
        packets = self._engine.gather(requests, "file", fetch, tasks.PACKETS, batches)
        return self._parts(
            self._engine.gather(packets, "batch", self._derive, tasks.PARTS, batches)
        )

    def _parts(self, frame: Frame) -> list[Part]:
        return [Part(**row) for row in self._engine.collect(frame)]

    def _span_files(self, located: Frame, sizes: dict[str, int]) -> dict[str, SpanFile]:
        ranges = self._space.sql(
            f"select file, min(first_ns) as low, max(last_ns) as high from {located} group by file"
        )
        times = {row["file"]: (row["low"], row["high"]) for row in self._engine.collect(ranges)}
        return {name: SpanFile(size, *times.get(name, (0, 0))) for name, size in sizes.items()}

    def _merge(self, fresh: list[Part], outdated: Frame) -> list[Part]:
        """New parts, and old ones that are small or partly out of date, make a few large ones."""
        runs = self._space.sql(f"""
            select split_part(node, '/', 1) as part, split_part(node, '/', 2) as run_id
            from {outdated}
        """)
        task = partial(_save_runs, self._lake, self._space.scratch)
        width = len(fresh) // _BATCHES_PER_PART + 1
        saved = self._engine.collect(self._engine.gather(runs, "part", task, SAVED, width))
        left_out = {row["file"].split("/")[-2]: row["file"] for row in saved}

        capacity = _BATCHES_PER_PART * self._space.batch_weight
        settled: list[Part] = []
        loose = list(fresh)
        for part in self._base.parts:
            is_settled = part.name not in left_out and part.weight >= capacity // 4
            (settled if is_settled else loose).append(part)
        lots: list[list[tuple[Part, str | None]]] = []
        weight = capacity
        for part in sorted(loose, key=lambda part: part.first_ns):
            if weight + part.weight > capacity or not lots:
                lots.append([])
                weight = 0
            lots[-1].append((part, left_out.get(part.name)))
            weight += part.weight
        merge = partial(tasks.merge, self._lake, self._folder)
        merged = self._parts(self._engine.spread(lots, merge, tasks.PARTS))
        return sorted(settled + merged, key=lambda part: (part.first_ns, part.name))


def _just(table: pa.Table) -> list[pa.Table]:
    return [table]


def _save_runs(lake: Lake, scratch: str, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Those of one part, in a folder that has its name."""
    runs = pa.concat_tables(tables)
    return save(lake, f"{scratch}/{runs['part'][0].as_py()}", _RUNS, [runs])


def _overlapping(parts: list[Part], others: list[Part]) -> list[Part]:
    """The parts that could hold a copy of a call in one of the others."""
    others = sorted(others, key=lambda other: other.first_ns)
    starts = [other.first_ns - SAME_RESPONSE_NS for other in others]
    ends = list(itertools.accumulate((other.last_ns + SAME_RESPONSE_NS for other in others), max))
    return [
        part
        for part in parts
        if (begun := bisect.bisect_right(starts, part.last_ns)) and ends[begun - 1] >= part.first_ns
    ]
