"""Copies a lake's spans and settings into a store."""

from pathlib import Path

from hoptrace_analysis.attribution.settings import FILES
from hoptrace_collector.client.remote import RemoteSession
from hoptrace_collector.client.sessions import Session
from hoptrace_collector.importers.import_files import FileReport, Progress
from hoptrace_collector.lake import settings_files, span_files
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.sync.export import record_restore

_ANY_SPAN = "select 1 from internal.spans limit 1"


def restore(lake: Lake, store: Session, target: str | Path, progress: Progress) -> FileReport:
    """Restore every file of spans. An unreadable file is reported, and the rest are restored."""
    report = FileReport(Path(lake.address))
    # A running collector may be receiving other spans at the same time.
    is_only_source = not isinstance(store, RemoteSession) and not len(store.query(_ANY_SPAN, {}))
    for file in FILES:
        settings_files.restore_to_store(file, lake, target)
    # One listing can miss both a file and its replacement, if a job swaps them meanwhile.
    sizes = span_files.list_files(lake) | span_files.list_files(lake)
    if not sizes:
        report.problems.append("has no spans yet; `hoptrace export` puts them there")
    done_bytes, total_bytes = 0, sum(sizes.values())
    for name, size in sizes.items():
        progress(Path(name), done_bytes, total_bytes)
        try:
            for chunk in span_files.read(lake, name):
                store.add(span_files.parse_spans(lake, name, chunk))
                report.spans += len(chunk)
        except span_files.UnreadableSpanFileError as error:
            report.problems.append(str(error))
        done_bytes += size
    if is_only_source:
        record_restore(Path(target), store.query, lake)
    progress(Path(lake.address), done_bytes, total_bytes)
    return report
