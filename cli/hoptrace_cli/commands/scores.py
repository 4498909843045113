"""The commands that give and list scores."""

from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Format, Output, RunId, Since, Store, Until
from hoptrace_cli.commands.report_scope import covering

app = typer.Typer()


# Or a negative value would be taken for an option.
@app.command(context_settings={"ignore_unknown_options": True})
def score(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What is judged, such as helpful.")],
    value: Annotated[float, typer.Argument(metavar="VALUE", help="Best from 0, bad, to 1, good.")],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="The run; any unique prefix of its id will do.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score this agent's part in the run.")
    ] = None,
    span: Annotated[
        str | None, typer.Option(metavar="ID", help="Score this step. It needs no --run.")
    ] = None,
    comment: Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")] = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Score a run, an agent's part in it, or one step.

    Scoring the same thing again replaces the score. Example: hoptrace score helpful 0 --run 4bf92f
    """
    import polars as pl

    from hoptrace_cli.render import data, trends
    from hoptrace_collector import connect

    if run is None and span is None:
        raise HoptraceError(
            "nothing to score; give --run ID, as `hoptrace runs` lists, or --span ID"
        )
    given = connect(store).score(
        name, value, run_id=run, agent=agent, span_id=span, comment=comment
    )
    if output is Format.TABLE:
        trends.given(given)
    else:
        data.write_rows(pl.DataFrame([given]), output)


@app.command()
def scores(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Show the scores of each agent, and of whole runs.

    Example: hoptrace scores --since 7d
    """
    from hoptrace_analysis.reports.summary import scores as report
    from hoptrace_cli.render import data, reports, trends

    with covering(store, run, since, until) as covered:
        frame = report.scores(covered.query, covered.scope)
    if output is not Format.TABLE:
        data.write_rows(frame, output)
    elif frame.height:
        trends.score_table(frame)
        reports.summary(covered.totals, trends.SCORE_LEGEND, has_cost=False)
    if frame.is_empty():
        covered.note_if_runs(trends.NO_SCORES)
