"""Importing from a source that goes on growing, without holding the store meanwhile."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hoptrace_analysis.model.span import Span
from hoptrace_cli.render.output.stderr import note
from hoptrace_cli.render.transcripts import print_additions
from hoptrace_collector.client.sessions import has_store, open_session
from hoptrace_collector.importers.import_files import FileReport, import_files
from hoptrace_collector.importers.transcripts.importer import (
    BOOKMARKS_FILE,
    Bookmarks,
    TranscriptImporter,
)

_PAUSE_S = 1.0


@dataclass(frozen=True, slots=True)
class PerBatchWriter:
    """Opens the store for one batch at a time.

    A pipe may stay open for hours, and holding the store for that long would block other commands.
    """

    target: str | Path

    def add(self, spans: list[Span]) -> None:
        with open_session(self.target, create=True) as session:
            session.add(spans)


def transcript_importer(target: str | Path, has_content: bool) -> TranscriptImporter:
    """Bookmarks are kept in the store's folder. For a collector's URL, they are not kept."""
    if isinstance(target, str):
        return TranscriptImporter(Bookmarks(), has_content)
    path = target / BOOKMARKS_FILE
    return TranscriptImporter(
        Bookmarks.load(path) if has_store(target) else Bookmarks(path), has_content
    )


def follow_transcripts(
    target: str | Path, paths: list[Path], importer: TranscriptImporter, first: list[FileReport]
) -> None:
    said = {text for report in first for text in (*report.problems, *report.warnings)}
    note("following; press Ctrl-C to stop")
    with suppress(KeyboardInterrupt):
        while True:
            started, before = time.monotonic(), dict(importer.bookmarks.marks)
            reports = import_files(
                PerBatchWriter(target), paths, transcripts=importer, only_transcripts=True
            )
            if importer.bookmarks.marks != before:
                importer.bookmarks.save()
            for report in reports:
                print_additions(report)
                for text in sorted({*report.problems, *report.warnings} - said):
                    note(text)
                    said.add(text)
            # A large folder is looked at less often, so that this never takes over a core.
            time.sleep(max(_PAUSE_S, 2 * (time.monotonic() - started)))
