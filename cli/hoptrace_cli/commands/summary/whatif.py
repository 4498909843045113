"""The `whatif` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format


def whatif(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model in the price list or in prices.toml.")
    ],
    agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Reprice only this agent's calls. Default: all agents."),
    ] = None,
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Estimate the cost of the same tokens with another model.

    Example: hoptrace whatif gpt-4.1-mini --agent researcher --since 7d
    """
    from hoptrace_analysis.reports.summary import whatif as report
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.whatif import print_whatif

    with open_report(store, run, since, until, where) as selection:
        frame = report.whatif(selection.query, selection.scope, model, agent)
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_whatif(frame, selection.totals, agent)
    if frame.is_empty():
        selection.explain_empty(f"{agent or 'the agents'} made no model calls in these runs")
