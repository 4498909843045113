"""The `state` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Store
from hoptrace_cli.commands.run.common import (
    RUN_ID_HELP,
    DocumentOutput,
    Full,
    connect_or_print_empty,
    print_report,
)
from hoptrace_cli.render.output.formats import DocumentFormat
from hoptrace_cli.render.output.stderr import note


def state(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help=RUN_ID_HELP)] = None,
    key: Annotated[
        str | None, typer.Argument(metavar="[KEY]", help="The key to show. Default: all keys.")
    ] = None,
    full: Full = False,
    output: DocumentOutput = DocumentFormat.TABLE,
    store: Store = None,
) -> None:
    """Show each state key's versions, writers and readers.

    Example: hoptrace state 4bf92f findings
    """
    from hoptrace_cli.render.run.state import print_state_history

    with connect_or_print_empty(store, output, []) as db:
        writes = db.state(run_id, key)
        print_report(
            output, None, writes, lambda document: print_state_history(document, writes, full)
        )
        if writes.is_empty():
            note("this run has no traced state; to trace it, use hoptrace.State or Blackboard")
