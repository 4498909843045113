"""The options and output code that the single-run commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hoptrace_analysis.errors import HoptraceError, NoRunsError
from hoptrace_cli.render.output.formats import DocumentFormat, Format
from hoptrace_cli.render.output.stderr import note_no_runs

if TYPE_CHECKING:
    import polars as pl

    from hoptrace_cli.render.output.document import Document
    from hoptrace_collector import Client

RUN_ID_HELP = "The run's id, or a unique prefix. Default: the latest run."


DocumentOutput = Annotated[
    DocumentFormat, typer.Option("--format", help="Output format. Only postmortem supports html.")
]
Full = Annotated[
    bool, typer.Option("--full", help="Show everything, without shortening the output.")
]


def print_report(
    output: DocumentFormat,
    record: Any,
    rows: "pl.DataFrame",
    print_document: Callable[["Document"], None],
) -> None:
    """Print a report in the chosen format.

    JSON prints `record`, or `rows` if `record` is None. CSV prints `rows`. The terminal and
    Markdown formats call `print_document`.
    """
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.output.document import MarkdownDocument, TerminalDocument

    if output is DocumentFormat.HTML:
        raise HoptraceError("only a post-mortem can be HTML; use --format markdown")
    if output is DocumentFormat.JSON and record is not None:
        json_csv.write_json(record.to_dict())
    elif output in (DocumentFormat.JSON, DocumentFormat.CSV):
        json_csv.write_rows(rows, Format(output.value))
    else:
        print_document(
            MarkdownDocument() if output is DocumentFormat.MARKDOWN else TerminalDocument()
        )


@contextmanager
def connect_or_print_empty(
    store: str | None, output: DocumentFormat, empty_json: object
) -> Iterator["Client"]:
    """Connect to the store. If it has no runs, print a hint, and `empty_json` for JSON output."""
    from hoptrace_cli.render.output import json_csv
    from hoptrace_collector.client.api import connect
    from hoptrace_collector.client.query import resolve_target

    try:
        yield connect(store)
    except NoRunsError as error:
        if output is DocumentFormat.JSON:
            json_csv.write_json(empty_json)
        note_no_runs(resolve_target(store), has_time_range=False, other_traces=error.other_traces)
