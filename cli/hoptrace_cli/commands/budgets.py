"""The commands that plan and guard spending."""

from pathlib import Path
from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Format, Output, RunId, Since, Store, Until
from hoptrace_cli.commands.report_scope import covering
from hoptrace_cli.render.text import note

app = typer.Typer()
_BREACHED, _MISTAKE, _UNKNOWN = 1, 2, 3


@app.command()
def whatif(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A listed model, or one in prices.toml.")
    ],
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who would use it. Default: every agent.")
    ] = None,
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Price the same tokens as if another model had been used.

    Example: hoptrace whatif gpt-4.1-mini --agent researcher --since 7d
    """
    from hoptrace_analysis.reports.summary import whatif as report
    from hoptrace_cli.render import data
    from hoptrace_cli.render.whatif import show

    with covering(store, run, since, until) as covered:
        frame = report.whatif(covered.query, covered.scope, model, agent)
    if output is not Format.TABLE:
        data.write_rows(frame, output)
    elif frame.height:
        show(frame, covered.totals, agent)
    if frame.is_empty():
        covered.note_if_runs(f"{agent or 'the team'} made no model call in these runs")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The budgets.")] = Path(
        "budgets.toml"
    ),
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Hold the runs to the budgets in a TOML file, for CI and cron.

    It exits with 1 if one is breached, 2 for a mistake, and 3 if the runs cannot show that all are
    kept. Example: hoptrace check budgets.toml --since 24h
    """
    from hoptrace_analysis.reports.budgets import check as report
    from hoptrace_cli.render import data
    from hoptrace_cli.render.budgets import show
    from hoptrace_collector.client.budgets import load

    try:
        budgets = load(file)
        with covering(store) as covered:
            frame = report.check(covered.query, budgets, run, since, until)
    except HoptraceError as error:
        note(str(error))
        raise typer.Exit(_MISTAKE) from None
    if simulated := covered.totals["simulated_runs"]:
        note(f"the store has {simulated:,} simulated runs, which count like any others")
    if output is Format.TABLE:
        show(frame)
    else:
        data.write_rows(frame, output)
    for status, code in (("breached", _BREACHED), ("unknown", _UNKNOWN)):
        if status in frame["status"]:
            raise typer.Exit(code)
