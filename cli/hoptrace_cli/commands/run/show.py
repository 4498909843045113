"""The `show` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Store
from hoptrace_cli.commands.run.common import (
    DocumentOutput,
    Full,
    print_report,
)
from hoptrace_cli.render.output.formats import DocumentFormat


def show(
    span: Annotated[
        str, typer.Argument(metavar="SPAN", help="The step's span id, or a unique prefix.")
    ],
    full: Full = False,
    output: DocumentOutput = DocumentFormat.TABLE,
    store: Store = None,
) -> None:
    """Show a step's inputs and outputs, and who used them.

    Example: hoptrace show 7c57a1d2
    """
    from hoptrace_cli.render.run.show import print_step
    from hoptrace_collector import connect

    step = connect(store).show(span)
    print_report(output, step, step.saw, lambda document: print_step(document, step, full))
