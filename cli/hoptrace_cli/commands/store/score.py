"""The `score` command."""

from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Output, Store
from hoptrace_cli.render.output.formats import Format


def score(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The score's name, such as helpful.")],
    value: Annotated[
        float, typer.Argument(metavar="VALUE", help="A number, ideally from 0 (bad) to 1 (good).")
    ],
    run: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The run to score (its id, or a unique prefix)."),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score this agent's part in the run.")
    ] = None,
    span: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Score the step with this span id. --run is not needed."),
    ] = None,
    comment: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason for the score.")
    ] = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Score a run, an agent's part in it, or one step.

    Scoring the same thing again under the same name replaces the earlier score.

    Example: hoptrace score helpful 0 --run 4bf92f
    """
    import polars as pl

    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.scores import print_recorded_score
    from hoptrace_collector import connect

    if run is None and span is None:
        raise HoptraceError("nothing to score; give --run ID (see `hoptrace runs`) or --span ID")
    recorded = connect(store).score(
        name, value, run_id=run, agent=agent, span_id=span, comment=comment
    )
    if output is Format.TABLE:
        print_recorded_score(recorded)
    else:
        json_csv.write_rows(pl.DataFrame([recorded]), output)
