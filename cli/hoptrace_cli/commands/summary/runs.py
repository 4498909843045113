"""The `runs` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format

_DEFAULT_TABLE_ROWS = 40


def runs(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Maximum number of runs to list. "
            f"Default: {_DEFAULT_TABLE_ROWS} in a table, otherwise all.",
        ),
    ] = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """List runs, newest first.

    Example: hoptrace runs --since 24h
    """
    from hoptrace_analysis.reports import totals
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.runs import print_runs

    limit = limit or (_DEFAULT_TABLE_ROWS if output is Format.TABLE else None)
    with open_report(store, run, since, until) as selection:
        frame = totals.runs(selection.query, selection.scope, limit)
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_runs(frame, selection.totals)
