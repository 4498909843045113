"""Imports trace files, folders and standard input into a store, with a report for each file."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

import orjson

from hoptrace_analysis.model.span import Span
from hoptrace_collector.importers import folders, reader
from hoptrace_collector.importers.formats import jaeger
from hoptrace_collector.importers.transcripts.discovery import Transcripts
from hoptrace_collector.importers.transcripts.importer import Summary, TranscriptImporter
from hoptrace_collector.importers.transcripts.model import Program

_BATCH_SPANS = 8192
_BATCH_BYTES = 16 * 2**20
_MAX_TRACKED_TRACE_IDS = 10_000

# It receives the current file, the bytes read so far from all files, and the total size of all
# files. The total is None if one of them is a pipe.
Progress = Callable[[Path, int, int | None], None]


class SpanSink(Protocol):
    """The part of a store session that importing needs."""

    def add(self, spans: list[Span]) -> None: ...


@dataclass(slots=True)
class FileReport:
    path: Path
    spans: int = 0
    # The number of spans whose SDK reported that it had dropped some of their attributes.
    truncated: int = 0
    problems: list[str] = field(default_factory=list)
    # Why the file was skipped. Only a file found in a folder is skipped, and it is not an error.
    skipped: str | None = None
    # Trace ids that are not hex and that an earlier file also used. They were probably made up,
    # and spans with equal ids are stored as one.
    shared_ids: set[str] = field(default_factory=set)
    # For a folder of transcripts: what was read of each program's, and what is doubtful in that.
    transcripts: dict[Program, Summary] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def import_files(
    sink: SpanSink,
    paths: Iterable[Path],
    progress: Progress = lambda *_: None,
    transcripts: TranscriptImporter | None = None,
    only_transcripts: bool = False,
) -> list[FileReport]:
    """Import the files and folders. The path `-` means standard input.

    Returns a report for each trace file, for each path that has transcripts, and for each folder
    that has neither.
    """
    transcripts = transcripts or TranscriptImporter()
    found = {path: transcripts.find(path) for path in paths}
    files_by_argument = {
        path: [] if only_transcripts else _trace_files(path, each) for path, each in found.items()
    }
    sizes = {path: _file_size(path) for files in files_by_argument.values() for path in files}
    sizes |= {path: each.size for path, each in found.items() if each.families}
    importer = _Importer(sink, progress, sizes)
    reports: dict[Path, FileReport] = {}
    for argument, files in files_by_argument.items():
        if found[argument].families or found[argument].problems:
            reports[argument] = importer.import_transcripts(argument, found[argument], transcripts)
        for path in files:
            if path not in reports:
                reports[path] = importer.import_file(path, is_explicit=path in files_by_argument)
        if argument not in reports and all(reports[path].skipped for path in files):
            problem = "holds no trace files; import one of its files by name to see why"
            if only_transcripts or found[argument].homes:
                problem = "holds no transcripts of OpenClaw, Claude Code or Codex"
            reports[argument] = FileReport(argument, problems=[problem])
    importer.flush()
    return list(reports.values())


def _trace_files(path: Path, transcripts: Transcripts) -> list[Path]:
    if not _is_folder(path):
        return [] if transcripts.families or transcripts.problems else [path]
    return [file for file in folders.list_files(path) if not transcripts.is_private(file)]


class _Importer:
    def __init__(self, sink: SpanSink, progress: Progress, sizes: dict[Path, int | None]) -> None:
        self._sink = sink
        self._progress = progress
        self._sizes = sizes
        self._total_bytes = None if None in sizes.values() else sum(filter(None, sizes.values()))
        self._bytes_read = 0
        self._batch: list[Span] = []
        self._batch_bytes = 0
        self._first_file_by_trace_id: dict[str, Path] = {}

    def import_file(self, path: Path, is_explicit: bool) -> FileReport:
        """`is_explicit` means that the user named this file, and not just its folder."""

        report, on_read = FileReport(path), partial(self._count_bytes, path)
        bytes_read_at_end = self._bytes_read + (self._sizes[path] or 0)
        if not is_explicit and folders.is_docs_or_code(path):
            report.skipped = "is documentation or source code"
        for result in () if report.skipped else reader.read(path, on_read):
            if not isinstance(result, reader.Problem):
                report.spans += len(result)
                report.truncated += sum(
                    bool(span.extra.get("dropped_attributes_count")) for span in result
                )
                self._record_shared_ids(result, report)
                self._add_to_batch(result)
            elif result.is_foreign and not is_explicit and not report.spans:
                report.skipped = result.text
            else:
                report.problems.append(result.text)
        on_read(max(0, bytes_read_at_end - self._bytes_read))  # Unread bytes count as progress.
        return report

    def import_transcripts(
        self, path: Path, found: Transcripts, importer: TranscriptImporter
    ) -> FileReport:
        report = FileReport(path, problems=found.problems, warnings=found.warnings)
        on_read = partial(self._count_bytes, path)
        for family in found.families:
            summary = report.transcripts.setdefault(family.program, Summary())
            report.problems += importer.import_family(
                family, summary, self._add_to_batch, on_read, found.warn
            )
        return report

    def _count_bytes(self, path: Path, size: int) -> None:
        self._bytes_read += size
        self._progress(path, self._bytes_read, self._total_bytes)

    def flush(self) -> None:
        if self._batch:
            self._sink.add(self._batch)
        self._batch, self._batch_bytes = [], 0

    def _add_to_batch(self, spans: list[Span]) -> None:
        self._batch += spans
        self._batch_bytes += len(orjson.dumps(spans))  # A span with its prompts may be megabytes.
        if len(self._batch) >= _BATCH_SPANS or self._batch_bytes >= _BATCH_BYTES:
            self.flush()

    def _record_shared_ids(self, spans: list[Span], report: FileReport) -> None:
        first_files = self._first_file_by_trace_id
        for span in spans:
            original_id = span.attributes.get(jaeger.ORIGINAL_TRACE_ID)
            if not isinstance(original_id, str) or len(first_files) >= _MAX_TRACKED_TRACE_IDS:
                continue
            if first_files.setdefault(original_id, report.path) != report.path:
                report.shared_ids.add(original_id)


def _is_folder(path: Path) -> bool:
    return path != reader.STANDARD_INPUT and os.path.isdir(path)  # noqa: PTH112 (never raises)


def _file_size(path: Path) -> int | None:
    """Return None for a pipe, or anything else that is not a regular file."""
    try:
        return path.stat().st_size if path != reader.STANDARD_INPUT and path.is_file() else None
    except OSError:
        return 0
