"""Takes trace files, folders of them and standard input into a store."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import orjson

from hoptrace_analysis.model.span import Span
from hoptrace_collector.importers import folders, reader
from hoptrace_collector.importers.formats import jaeger

_BATCH_SPANS = 8192
_BATCH_BYTES = 16 * 2**20
_MAX_NAMED_TRACES = 10_000

# Told the file in hand, the bytes read of all files, and their total, which a pipe does not have.
Progress = Callable[[Path, int, int | None], None]


class Sink(Protocol):
    """The part of a session that importing needs."""

    def add(self, spans: list[Span]) -> None: ...


@dataclass(slots=True)
class FileReport:
    path: Path
    spans: int = 0
    # Spans that say their SDK dropped some of their attributes.
    truncated: int = 0
    problems: list[str] = field(default_factory=list)
    # Why a file that was only found in a folder was passed over. That is no failure.
    skipped: str | None = None
    # Made-up trace ids that an earlier file used too. Spans with equal ids count as one.
    shared_ids: set[str] = field(default_factory=set)


def import_files(
    session: Sink, paths: Iterable[Path], progress: Progress = lambda *_: None
) -> list[FileReport]:
    """A report for each file, and for each folder that has no traces. `-` is standard input."""
    given = {path: list(folders.walk(path)) if _is_folder(path) else [path] for path in paths}
    sizes = {path: _size(path) for found in given.values() for path in found}
    importer = _Importer(session, progress, sizes)
    reports: dict[Path, FileReport] = {}
    for source, found in given.items():
        for path in found:
            if path not in reports:
                reports[path] = importer.take(path, is_named=path in given)
        if all(reports[path].skipped for path in found):
            problem = "holds no trace files; name a file to learn why it is not one"
            reports[source] = FileReport(source, problems=[problem])
    importer.flush()
    return list(reports.values())


class _Importer:
    def __init__(self, session: Sink, progress: Progress, sizes: dict[Path, int | None]) -> None:
        self._session = session
        self._progress = progress
        self._sizes = sizes
        self._total = None if None in sizes.values() else sum(filter(None, sizes.values()))
        self._done = 0
        self._batch: list[Span] = []
        self._batch_bytes = 0
        self._named_traces: dict[str, Path] = {}

    def take(self, path: Path, is_named: bool) -> FileReport:
        def advance(size: int) -> None:
            self._done += size
            self._progress(path, self._done, self._total)

        report = FileReport(path)
        end = self._done + (self._sizes[path] or 0)
        if not is_named and folders.is_prose_or_code(path):
            report.skipped = "is a document or a program"
        for part in () if report.skipped else reader.read(path, advance):
            if not isinstance(part, reader.Problem):
                report.spans += len(part)
                report.truncated += sum(bool(s.extra.get("dropped_attributes_count")) for s in part)
                self._note_shared_ids(part, report)
                self._add(part)
            elif part.is_foreign and not is_named and not report.spans:
                report.skipped = part.text
            else:
                report.problems.append(part.text)
        advance(max(0, end - self._done))  # What was left unread.
        return report

    def flush(self) -> None:
        self._session.add(self._batch)
        self._batch, self._batch_bytes = [], 0

    def _add(self, spans: list[Span]) -> None:
        self._batch += spans
        self._batch_bytes += len(orjson.dumps(spans))  # A span with its prompts may be megabytes.
        if len(self._batch) >= _BATCH_SPANS or self._batch_bytes >= _BATCH_BYTES:
            self.flush()

    def _note_shared_ids(self, spans: list[Span], report: FileReport) -> None:
        for span in spans:
            name = span.attributes.get(jaeger.ORIGINAL_TRACE_ID)
            if not isinstance(name, str) or len(self._named_traces) >= _MAX_NAMED_TRACES:
                continue
            if self._named_traces.setdefault(name, report.path) != report.path:
                report.shared_ids.add(name)


def _is_folder(path: Path) -> bool:
    return path != reader.STANDARD_INPUT and os.path.isdir(path)  # noqa: PTH112 (never raises)


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size if path != reader.STANDARD_INPUT and path.is_file() else None
    except OSError:
        return 0
