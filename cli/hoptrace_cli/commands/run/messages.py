"""The `messages` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import RunId, Since, Store, Until, Where
from hoptrace_cli.commands.run.common import (
    DocumentOutput,
    print_report,
)
from hoptrace_cli.render.output.formats import DocumentFormat
from hoptrace_cli.render.output.stderr import note


def messages(
    run: RunId = None,
    task: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Include only this task's messages, in any run."),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Include only messages to or from this agent."),
    ] = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: DocumentOutput = DocumentFormat.TABLE,
    store: Store = None,
) -> None:
    """List messages in order, with replies threaded.

    Example: hoptrace messages --task brief-1
    """
    from hoptrace_analysis.reports.filters import describe, parse_where
    from hoptrace_cli.render.run.messages import print_messages
    from hoptrace_collector import connect

    rows = connect(store).messages(
        run, task=task, agent=agent, since=since, until=until, where=where
    )
    print_report(output, None, rows, lambda document: print_messages(document, rows))
    if where:
        note(f"only runs where {describe(parse_where(where))}")
    if rows.is_empty():
        note("no messages match; to trace messages, use hoptrace.Queue, Bus or send")
