"""The `why` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Store
from hoptrace_cli.commands.run.common import DocumentOutput, connect_or_print_empty, print_report
from hoptrace_cli.render.output.formats import DocumentFormat


def why(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="TEXT", help="A figure, name or phrase from the answer, or a requirement."
        ),
    ],
    run: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="The run's id, or a unique prefix. Default: the latest run that has the text.",
        ),
    ] = None,
    output: DocumentOutput = DocumentFormat.TABLE,
    store: Store = None,
) -> None:
    """Trace words from an answer to the step at which they entered the run.

    Example: hoptrace why "42,000,000"
    """
    from hoptrace_cli.render.run.why import print_why

    with connect_or_print_empty(store, output, {}) as db:
        report = db.why(" ".join(words), run=run)
        print_report(output, report, report.path, lambda document: print_why(document, report))
