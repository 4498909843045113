"""Brings a lake's facts up to date with its spans, and commits the result.

The driver handles only file names and counts. Spans and facts stay in the engine.
"""

import secrets
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from hoptrace_analysis.attribution.settings import FINDINGS, PRICES, Settings
from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.lake import replacement, settings_files, snapshots, span_files
from hoptrace_collector.lake.job import rewriting
from hoptrace_collector.lake.job.engine import Engine
from hoptrace_collector.lake.job.update import Update
from hoptrace_collector.lake.job.workspace import Workspace
from hoptrace_collector.lake.snapshots import Snapshot, Versions
from hoptrace_collector.lake.storage import Lake, LakeUnreachableError

# The bytes of span files for each SQL partition. SQL sees only their keys, which are far smaller.
_BYTES_PER_PARTITION = 256 * 2**20
_MAX_ATTEMPTS = 4


@dataclass(frozen=True, slots=True)
class JobResult:
    # Numbers of span files: attributed by this job, deleted since the last job, in the lake when
    # the job began, and replaced by it.
    attributed: int
    deleted: int
    total: int
    replaced: int


class _ConflictError(HoptraceError):
    """Another job has committed, and the two jobs disagree about the lake's span files."""

    def __init__(self, lake: Lake) -> None:
        super().__init__(f"other jobs keep changing {lake.address}; try again when they have ended")


def attribute_lake(
    lake: Lake,
    start_engine: Callable[[int], AbstractContextManager[Engine]],
    batch_weight: int,
    since_ns: int | None = None,
    deleted_traces: Collection[str] = (),
) -> JobResult:
    """Attribute the spans that have changed, and also all spans since `since_ns`.

    `start_engine` is given the number of SQL partitions, and is called only if there is work to do.
    `batch_weight` is the approximate bytes of spans that one task holds in memory.
    The job also removes `deleted_traces` from the lake or, if there are none, merges small files.
    """
    for _ in range(_MAX_ATTEMPTS - 1):
        with suppress(_ConflictError):
            return _attempt(lake, start_engine, batch_weight, since_ns, deleted_traces)
    return _attempt(lake, start_engine, batch_weight, since_ns, deleted_traces)


def _attempt(
    lake: Lake,
    start_engine: Callable[[int], AbstractContextManager[Engine]],
    batch_weight: int,
    since_ns: int | None,
    deleted_traces: Collection[str],
) -> JobResult:
    prices = settings_files.read_from_lake(PRICES, lake.check())
    findings = settings_files.read_from_lake(FINDINGS, lake)
    versions = Versions.current(prices.version(), findings.version())
    settings = Settings(prices.parse(), findings.parse())
    known = set(snapshots.list_all(lake))
    replacement.finish(lake)
    base = _load_base_snapshot(lake, versions)
    sizes = span_files.list_files(lake)
    if snapshots.list_all(lake).keys() - known:  # Files may have moved while they were listed.
        raise _ConflictError(lake)
    unchanged_files = {
        name: file
        for name, file in base.span_files.items()
        if sizes.get(name) == file.size and (since_ns is None or file.last_ns < since_ns)
    }
    new_files = {name: size for name, size in sizes.items() if name not in unchanged_files}
    replaced = 0
    if new_files or deleted_traces or unchanged_files != base.span_files or not base.number:
        job = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        folder = f"{snapshots.FACTS_FOLDER}/{job}"
        try:
            with start_engine(2 + sum(sizes.values()) // _BYTES_PER_PARTITION) as engine:
                workspace = Workspace(engine, lake, job, batch_weight)
                update = Update(workspace, base, settings)
                snapshot = update.run(unchanged_files, new_files, deleted_traces)
        except HoptraceError:
            # A deletion may have removed the files that the job was reading.
            _stop_on_conflict(lake, job, snapshots.list_all(lake).keys() - known, False)
            raise
        finally:
            with suppress(LakeUnreachableError):
                lake.delete_folder(f"{folder}/_scratch")
        snapshot = replace(snapshot, prices_text=prices.text(), findings_text=findings.text())
        _publish(lake, job, snapshot, known)
        replacement.finish(lake)
        replaced = len(snapshot.replaced)
    snapshots.delete_unused(lake)
    deleted = len(base.span_files.keys() - sizes.keys())
    return JobResult(len(new_files), deleted, len(sizes), replaced)


def _load_base_snapshot(lake: Lake, versions: Versions) -> Snapshot:
    """Return the latest snapshot if the job can build on it, or else an empty one."""
    with suppress(snapshots.DamagedFactsError):
        snapshot = snapshots.read_latest(lake)
        if snapshot and snapshot.versions == versions and snapshots.is_complete(lake, snapshot):
            return snapshot
    return Snapshot(0, versions, "", {}, [])


def _stop_on_conflict(lake: Lake, job: str, newer: set[str], replaces_files: bool) -> None:
    """Discard the job if others have committed, and either it or they replaced span files."""
    if any(replaces_files or snapshots.read(lake, name).replaced for name in newer):
        lake.delete_folder(f"{snapshots.FACTS_FOLDER}/{job}")
        rewriting.discard(lake, job)
        raise _ConflictError(lake)


def _publish(lake: Lake, job: str, snapshot: Snapshot, known: set[str]) -> None:
    """Commit a snapshot, whose `number` is still that of the snapshot that it was built on.

    `known` has the names of the snapshots that existed when the job began.
    """
    names = snapshots.list_all(lake)
    _stop_on_conflict(lake, job, names.keys() - known, bool(snapshot.replaced))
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
    # A deletion skips a number, so that it prevails over a job that commits at the same moment.
    number = snapshots.next_number(names) + snapshot.is_deletion
    snapshots.commit(lake, replace(snapshot, number=number), job)
