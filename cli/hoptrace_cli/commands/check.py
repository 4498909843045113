"""The `check` command."""

from pathlib import Path
from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format
from hoptrace_cli.render.output.stderr import note

_EXIT_BREACHED, _EXIT_ERROR, _EXIT_UNKNOWN = 1, 2, 3


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The budgets file.")] = Path(
        "budgets.toml"
    ),
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Check runs against the budgets in a TOML file.

    Intended for CI and cron. The exit status is 0 if all budgets are met, 1 if one is breached, 2
    on an error, and 3 if the runs cannot show whether all are met.

    Example: hoptrace check budgets.toml --since 24h
    """
    from hoptrace_analysis.reports.budgets import check as report
    from hoptrace_cli.render.budgets import print_budgets
    from hoptrace_cli.render.output import json_csv
    from hoptrace_collector.client.budgets import load_budgets

    try:
        budgets = load_budgets(file)
        with open_report(store) as selection:
            frame = report.check(selection.query, budgets, run, since, until, where)
    except HoptraceError as error:
        note(str(error))
        raise typer.Exit(_EXIT_ERROR) from None
    if simulated := selection.totals["simulated_runs"]:
        note(f"the store has {simulated:,} simulated runs, and budgets apply to them too")
    if output is Format.TABLE:
        print_budgets(frame)
    else:
        json_csv.write_rows(frame, output)
    for status, code in (("breached", _EXIT_BREACHED), ("unknown", _EXIT_UNKNOWN)):
        if status in frame["status"]:
            raise typer.Exit(code)
