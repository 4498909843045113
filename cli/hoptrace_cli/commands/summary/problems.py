"""The `problems` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format
from hoptrace_cli.render.output.stderr import note

_TABLE_ROWS = 20


def problems(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help=f"Show at most this many. Default: {_TABLE_ROWS} in a table."),
    ] = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Group failures and findings by cause, most harmful first.

    Example: hoptrace problems --since 7d
    """
    from hoptrace_analysis.formatting.humanize import plural
    from hoptrace_analysis.reports.problems import occurrences, report
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.problems import NO_PROBLEMS, print_problems

    with open_report(store, run, since, until, where) as selection:
        frame = report.problems(selection.query, selection.scope)
        unchecked = occurrences.unchecked_runs(selection.query, selection.scope)
    if output is not Format.TABLE:
        json_csv.write_rows(frame.head(limit or frame.height), output)
    elif frame.height:
        print_problems(frame, selection.totals, limit or _TABLE_ROWS)
    if unchecked:
        note(f"{plural(unchecked, 'run')} from before the upgrade may have problems not yet found")
    elif frame.is_empty():
        selection.explain_empty(NO_PROBLEMS)
