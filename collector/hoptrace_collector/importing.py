"""Takes trace files into a store."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hoptrace_analysis.spans import Span
from hoptrace_collector import files
from hoptrace_collector.sessions import Session

_BATCH = 8192


@dataclass(slots=True)
class FileReport:
    path: Path
    spans: int = 0
    problems: list[str] = field(default_factory=list)


def import_files(session: Session, paths: Iterable[Path]) -> list[FileReport]:
    reports = []
    batch: list[Span] = []
    for path in paths:
        report = FileReport(path)
        reports.append(report)
        for part in files.read(path):
            if isinstance(part, files.Problem):
                report.problems.append(part.text)
                continue
            report.spans += len(part)
            batch += part
            if len(batch) >= _BATCH:
                session.add(batch)
                batch = []
    session.add(batch)
    return reports
