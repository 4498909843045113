"""The `diff` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Store
from hoptrace_cli.commands.run.common import (
    DocumentOutput,
    Full,
    print_report,
)
from hoptrace_cli.render.output.formats import DocumentFormat


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The first run's id, or a unique prefix.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The second run's id, or a unique prefix.")],
    full: Full = False,
    output: DocumentOutput = DocumentFormat.TABLE,
    store: Store = None,
) -> None:
    """Show where two runs differ, and the effect on cost and time.

    Example: hoptrace diff 4bf92f 9c01aa
    """
    from hoptrace_cli.render.run.diff import print_difference
    from hoptrace_collector import connect

    difference = connect(store).diff(a, b)
    print_report(
        output,
        difference,
        difference.steps,
        lambda document: print_difference(document, difference, full),
    )
