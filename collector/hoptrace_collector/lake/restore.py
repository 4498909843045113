"""Copies a lake's spans, and its prices, into a store."""

from pathlib import Path

from hoptrace_collector.importing import FileReport, Progress, Sink
from hoptrace_collector.lake import own_prices, record
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import rows


def restore(lake: Lake, store: Sink, target: str | Path, progress: Progress) -> FileReport:
    """A file that cannot be read is reported, and the others are taken."""
    report = FileReport(Path(lake.address))
    own_prices.restore(lake, target)
    sizes = record.files(lake)
    if not sizes:
        report.problems.append("holds no spans yet; `hoptrace export` puts them there")
    done, total = 0, sum(sizes.values())
    for name, size in sizes.items():
        progress(Path(name), done, total)
        try:
            for piece in record.read(lake, name):
                store.add(rows.to_spans(piece))
                report.spans += len(piece)
        except record.UnreadableError as error:
            report.problems.append(str(error))
        done += size
    progress(Path(lake.address), done, total)
    return report
