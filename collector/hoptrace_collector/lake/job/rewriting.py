"""Writes the span files that replace others: merged ones, and ones without deleted traces.

The new files stay outside `spans/` until the job has committed.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from hoptrace_analysis.facts.tables import INT, TEXT
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.job.workspace import Workspace
from hoptrace_collector.lake.snapshots import SpanFile
from hoptrace_collector.lake.storage import Lake

_SMALL_BYTES = 8 * 2**20
_MERGED_BYTES = 32 * 2**20
_MIN_FILES = 8
# Another program's file is never merged, because it may have columns that would be lost.
_OWN_FILE = re.compile(r"(spans/day=[\d-]+)/([0-9a-f]{32}|\d{8}T\d{6}Z-[0-9a-f-]{25})\.parquet")
_WRITTEN = pa.schema({"sources": pa.list_(TEXT), "file": TEXT, "size": INT})


def plan_merges(files: dict[str, SpanFile]) -> list[list[str]]:
    """Return groups of small files of one day, each in order of time."""
    by_day: dict[str, list[str]] = defaultdict(list)
    for name in sorted(files, key=lambda name: files[name].size):
        if (match := _OWN_FILE.fullmatch(name)) and files[name].size < _SMALL_BYTES:
            by_day[match[1]].append(name)
    groups: list[list[str]] = []
    for names in by_day.values():
        # A file waits until a merge would double it, so a span is rewritten only a few times.
        total = sum(files[name].size for name in names)
        while names and 2 * files[names[-1]].size > total:
            total -= files[names.pop()].size
        if len(names) < _MIN_FILES:
            continue
        size = _MERGED_BYTES
        for name in sorted(names, key=lambda name: files[name].first_ns):
            if size >= _MERGED_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(name)
            size += files[name].size
    return [group for group in groups if len(group) > 1]


def rewrite(
    workspace: Workspace,
    files: dict[str, SpanFile],
    groups: list[list[str]],
    deleted_traces: Collection[str],
) -> tuple[dict[str, SpanFile], dict[str, str | None]]:
    """Write each group of files as one file, without the deleted traces.

    Return the lake's files after that, and the replacement of each old one: None if it is empty.
    """
    deleted = pa.array(list(deleted_traces), TEXT)
    task = partial(_rewrite_group, workspace.lake, workspace.job, deleted)
    files = files.copy()
    replaced: dict[str, str | None] = {}
    for row in workspace.engine.collect(workspace.engine.flat_map(groups, task, _WRITTEN)):
        sources = [files.pop(name) for name in row["sources"]]
        replaced |= dict.fromkeys(row["sources"], row["file"])
        if row["file"]:
            times = min(old.first_ns for old in sources), max(old.last_ns for old in sources)
            files[row["file"]] = SpanFile(row["size"], *times)
    return files, replaced


def discard(lake: Lake, job: str) -> None:
    """Delete the span files of a job that will not commit."""
    lake.delete(name for name in lake.files(span_files.STANDBY_FOLDER) if job in name)


def _rewrite_group(
    lake: Lake, job: str, deleted_traces: pa.Array, sources: list[str]
) -> Iterator[pa.Table]:
    name = f"{sources[0].rpartition('/')[0]}/{job}-{secrets.token_hex(8)}.parquet"
    remaining = (
        spans.filter(pc.invert(pc.is_in(spans["trace_id"], deleted_traces)))
        for source in sources
        for spans in span_files.read(lake, source)
    )
    with lake.open_for_writing(span_files.standby_name(name)) as file:
        count = span_files.write_row_groups(file, remaining)
        size = file.tell()
    yield pa.table([[sources], [name if count else None], [size]], schema=_WRITTEN)
