"""The commands that compare runs with others."""

from contextlib import suppress
from typing import Annotated

import typer

from hoptrace_analysis.errors import NoRunsError
from hoptrace_cli.commands import budgets, scores
from hoptrace_cli.commands.options import Format, Output, Since, Store, Until
from hoptrace_cli.commands.report_scope import covering

app = typer.Typer()
app.add_typer(scores.app)
app.add_typer(budgets.app)


@app.command()
def compare(
    before: Annotated[
        str | None, typer.Argument(metavar="BEFORE", help="A version, or a period: 14d..7d.")
    ] = None,
    after: Annotated[
        str | None,
        typer.Argument(metavar="AFTER", help="The same. One alone is set against the one before."),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="The versions are this agent's.")
    ] = None,
    since: Since = None,
    until: Until = None,
    full: Annotated[bool, typer.Option("--full", help="Show the unclear changes too.")] = False,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Compare two versions or periods, and explain a change in cost.

    By default, the two latest versions, or else the last week and the one before.
    Example: hoptrace compare 1.4 1.5
    """
    from hoptrace_analysis.reports.compare import comparison as report
    from hoptrace_cli.render import changes, data

    found = None
    with covering(store) as covered, suppress(NoRunsError):
        found = report.compare(covered.query, before, after, agent=agent, since=since, until=until)
    if output is Format.JSON:
        data.write_json(found.to_dict() if found else {})
    elif found and output is Format.CSV:
        data.write_rows(changes.with_split(found), output)
    elif found:
        changes.comparison(found, covered.totals, full)


@app.command()
def trends(
    since: Since = None, until: Until = None, output: Output = Format.TABLE, store: Store = None
) -> None:
    """Show who is getting slower or dearer, and what fails most.

    It sets the later half of the runs against the earlier. Example: hoptrace trends --since 14d
    """
    from hoptrace_analysis.reports.compare import trends as report
    from hoptrace_cli.render import data
    from hoptrace_cli.render import trends as show

    with covering(store, None, since, until) as covered:
        found = report.trends(covered.query, covered.scope)
    if output is Format.JSON:
        data.write_json(found.to_dict())
    elif output is Format.CSV:
        data.write_rows(show.in_one_frame(found), output)
    elif covered.totals["runs"]:
        show.trends(found, covered.totals)
