"""Copies a lake's spans, and its prices, into a store."""

from pathlib import Path

from hoptrace_collector.client.remote import Remote
from hoptrace_collector.client.sessions import Session
from hoptrace_collector.importers.import_files import FileReport, Progress
from hoptrace_collector.lake import custom_prices, span_files
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.sync.export import note_restored

_ANY_SPAN = "select 1 from internal.spans limit 1"


def restore(lake: Lake, store: Session, target: str | Path, progress: Progress) -> FileReport:
    """A file that cannot be read is reported, and the others are taken."""
    report = FileReport(Path(lake.address))
    # A running collector may be taking other spans meanwhile.
    is_alone = not isinstance(store, Remote) and not len(store.query(_ANY_SPAN, {}))
    custom_prices.restore(lake, target)
    sizes = span_files.files(lake)
    if not sizes:
        report.problems.append("holds no spans yet; `hoptrace export` puts them there")
    done, total = 0, sum(sizes.values())
    for name, size in sizes.items():
        progress(Path(name), done, total)
        try:
            for piece in span_files.read(lake, name):
                store.add(span_files.spans_in(lake, name, piece))
                report.spans += len(piece)
        except span_files.UnreadableError as error:
            report.problems.append(str(error))
        done += size
    if is_alone:
        note_restored(Path(target), store.query, lake)
    progress(Path(lake.address), done, total)
    return report
