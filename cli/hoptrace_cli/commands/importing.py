"""The command that puts trace files in a store."""

from pathlib import Path
from typing import Annotated

import typer

from hoptrace_cli.commands.options import Store
from hoptrace_cli.show.text import note, plural, printable


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="OTLP: protobuf, JSON or JSON lines.")
    ],
    store: Store = None,
) -> None:
    """Import trace files. Importing one twice changes nothing.

    Example: hoptrace import traces.jsonl
    """
    from hoptrace_collector.client import locate
    from hoptrace_collector.importing import import_files
    from hoptrace_collector.sessions import session

    with session(locate(store), create=True) as opened:
        reports = import_files(opened, files)
        opened.catch_up()
    for report in reports:
        for problem in report.problems:
            note(f"{report.path}: {problem}")
        if report.spans or not report.problems:
            print(printable(f"{report.path}: imported {plural(report.spans, 'span')}"))
    if any(report.problems for report in reports):
        raise typer.Exit(1)
