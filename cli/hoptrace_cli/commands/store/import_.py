"""The `import` command."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_cli.commands.options import Store
from hoptrace_cli.render.output.stderr import note

if TYPE_CHECKING:
    from hoptrace_collector.client.sessions import Session
    from hoptrace_collector.importers.import_files import FileReport, Progress
    from hoptrace_collector.lake.storage import Lake

_FILES_HELP = (
    "Files, folders, a lake, or - for standard input. Reads the folder of OpenClaw, Claude Code"
    " or Codex, OTLP (protobuf, JSON or JSON lines),"
    " Jaeger and Tempo JSON, Langfuse and Phoenix downloads,"
    " and the Python SDK's console output, either plain or gzipped."
)


def import_(
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE...", help=_FILES_HELP)] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow", help="Keep importing transcripts as they grow, until Ctrl-C."),
    ] = False,
    no_content: Annotated[
        bool,
        typer.Option(
            "--no-content", help="Import transcripts without any prompt, answer or result."
        ),
    ] = False,
    store: Store = None,
) -> None:
    """Import trace files or the transcripts of OpenClaw, Claude Code and Codex, or restore a lake.

    Importing again adds only what is new.

    Example: hoptrace import ~/.claude
    """
    from hoptrace_cli.commands.store.following import (
        PerBatchWriter,
        follow_transcripts,
        transcript_importer,
    )
    from hoptrace_collector.client.query import resolve_target, store_caveats
    from hoptrace_collector.client.sessions import open_session
    from hoptrace_collector.importers.import_files import import_files
    from hoptrace_collector.importers.reader import STANDARD_INPUT
    from hoptrace_collector.lake.address import is_lake

    paths = [Path(name) for name in files or [str(STANDARD_INPUT)] if not is_lake(name)]
    lakes = [_open_lake(name) for name in files or [] if is_lake(name)]
    is_piped = STANDARD_INPUT in paths
    if is_piped and (sys.stdin is None or (not files and sys.stdin.isatty())):
        raise HoptraceError("nothing to import; name files or folders, or pipe traces in")
    if (follow or no_content) and (is_piped or lakes):
        raise HoptraceError("--follow and --no-content are for folders of transcripts")
    target = resolve_target(store)
    transcripts = transcript_importer(target, has_content=not no_content)
    # Trace files have content that the flag would not remove.
    options = transcripts, follow or no_content
    with _progress_bar() as progress:
        if is_piped:
            reports = import_files(PerBatchWriter(target), paths, progress, *options)
        with open_session(target, create=True) as session:
            if not is_piped:
                reports = import_files(session, paths, progress, *options)
            transcripts.bookmarks.save()
            reports += (_restore(lake, session, target, progress) for lake in lakes)
            session.catch_up()
            caveats = store_caveats(session.query)
    _print_reports(reports)
    for caveat in caveats:
        note(caveat)
    if follow and all(path.exists() for path in paths):
        follow_transcripts(target, paths, transcripts, reports)
    elif any(report.problems for report in reports):
        raise typer.Exit(1)


def _open_lake(lake: str) -> "Lake":
    from hoptrace_collector.lake.storage import Lake

    return Lake(lake).check()


def _restore(
    lake: "Lake", store: "Session", target: str | Path, progress: "Progress"
) -> "FileReport":
    from hoptrace_collector.sync.restore import restore

    return restore(lake, store, target, progress)


@contextmanager
def _progress_bar() -> "Iterator[Progress]":
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.SpinnerColumn(finished_text=" "),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("reading", total=None)

        def update_bar(path: Path, done: int, total: int | None) -> None:
            # Attribution runs after the last byte is read, so keep the bar just short of complete.
            name = (
                "attributing" if done == total else printable(Path(_display_name(path)).name)[:40]
            )
            bar.update(task, description=name, completed=done, total=total and total + 1)

        yield update_bar


def _print_reports(reports: "list[FileReport]") -> None:
    from hoptrace_cli.render.transcripts import print_transcripts
    from hoptrace_collector.importers.folders import is_named_like_data

    other_files = 0
    for report in reports:
        name = _display_name(report.path)
        for problem in report.problems:
            note(f"{name}: {problem}")
        if report.transcripts:
            print_transcripts(name, report)
        elif report.spans:
            print(printable(f"{name}: imported {plural(report.spans, 'span')}"), flush=True)
        elif report.skipped and is_named_like_data(report.path):
            note(f"{name}: skipped: {report.skipped}")
        elif report.skipped:
            other_files += 1
    imported = [report.spans for report in reports if report.spans]
    if len(imported) > 1 or (imported and other_files):
        total = f"imported {plural(sum(imported), 'span')} from {plural(len(imported), 'file')}"
        print(total + (f"; skipped {plural(other_files, 'other file')}" if other_files else ""))
    if truncated := sum(report.truncated for report in reports):
        note(
            f"attributes were dropped from {plural(truncated, 'span')} before export, so usage or"
            " names may be missing; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the traced program"
        )
    if shared_ids := sorted({name for report in reports for name in report.shared_ids}):
        note(
            f"several files use the trace id {shared_ids[0][:40]!r}, so their spans are merged;"
            " if they are different traces, import each file into a separate --store"
        )


def _display_name(path: Path) -> str:
    # `Path` collapses a URL's double slash.
    return "standard input" if str(path) == "-" else re.sub("^s3:/", "s3://", str(path))
