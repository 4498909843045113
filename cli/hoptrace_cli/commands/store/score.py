"""The `score` command."""

from shlex import quote
from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Output, Store
from hoptrace_cli.render.output.formats import Format


def score(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The score's name, such as helpful.")],
    value: Annotated[
        float | None,
        typer.Argument(metavar="[VALUE]", help="A number, ideally from 0 (bad) to 1 (good)."),
    ] = None,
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
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove the score with this name. Give no VALUE.")
    ] = False,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Score a run, an agent's part in it, or one step.

    Scoring the same thing again under the same name replaces the earlier score. That one counts
    again if you remove the later one.

    Example: hoptrace score helpful 0 --run 4bf92f
    """
    import polars as pl

    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.scores import print_recorded_score, print_removed_score
    from hoptrace_collector import connect
    from hoptrace_collector.client.query import open_query, resolve_target
    from hoptrace_collector.client.scoring import find_score

    if run is None and span is None:
        raise HoptraceError("nothing to score; give --run ID (see `hoptrace runs`) or --span ID")
    if remove and (value is not None or comment is not None):
        raise HoptraceError("--remove takes no value or comment; give only the score's name")
    if not remove and value is None:
        raise HoptraceError(f"give a value, as in `hoptrace score {quote(name)} 0.8`, or --remove")
    db = connect(store)
    if value is None:
        recorded = db.remove_score(name, run_id=run, agent=agent, span_id=span)
    else:
        recorded = db.score(name, value, run_id=run, agent=agent, span_id=span, comment=comment)
    if output is not Format.TABLE:
        json_csv.write_rows(pl.DataFrame([recorded]), output)
    elif not remove:
        print_recorded_score(recorded)
    else:
        with open_query(resolve_target(store)) as query:
            try:
                earlier = find_score(query, name, recorded["run_id"], agent, span)
            except HoptraceError:
                earlier = None
        print_removed_score(recorded, earlier)
