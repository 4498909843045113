"""Copies a lake's spans, and its prices, into a store."""

from pathlib import Path

from hoptrace_collector.importing import FileReport, Progress
from hoptrace_collector.lake import own_prices, record
from hoptrace_collector.lake.export import note_restored
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.remote import Remote
from hoptrace_collector.sessions import Session

_ANY_SPAN = "select 1 from internal.spans limit 1"


def restore(lake: Lake, store: Session, target: str | Path, progress: Progress) -> FileReport:
    """A file that cannot be read is reported, and the others are taken."""
    report = FileReport(Path(lake.address))
    # A running collector may be taking other spans meanwhile.
    is_alone = not isinstance(store, Remote) and not len(store.query(_ANY_SPAN, {}))
    own_prices.restore(lake, target)
    sizes = record.files(lake)
    if not sizes:
        report.problems.append("holds no spans yet; `hoptrace export` puts them there")
    done, total = 0, sum(sizes.values())
    for name, size in sizes.items():
        progress(Path(name), done, total)
        try:
            for piece in record.read(lake, name):
                store.add(record.spans_in(lake, name, piece))
                report.spans += len(piece)
        except record.UnreadableError as error:
            report.problems.append(str(error))
        done += size
    if is_alone:
        note_restored(Path(target), store.query, lake)
    progress(Path(lake.address), done, total)
    return report
