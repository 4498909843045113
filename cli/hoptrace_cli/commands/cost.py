"""The `cost` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Format, Output, RunId, Since, Store, Until
from hoptrace_cli.show.text import note

_BY_HELP = (
    "agent, model, handoff, tool, day, session, user, version or a tag's name."
    " Repeat it, or use commas, to combine them. Default: agent."
)


def cost(
    by: Annotated[list[str] | None, typer.Option(metavar="WHAT", help=_BY_HELP)] = None,
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Break the cost down by agent, model, day, tag and more.

    Example: hoptrace cost --by day,model --since 7d
    """
    from hoptrace_analysis.reports import books
    from hoptrace_analysis.reports import cost as report
    from hoptrace_analysis.reports.scope import scope
    from hoptrace_cli.show import data
    from hoptrace_cli.show.cost import show
    from hoptrace_cli.show.hints import note_losses, note_no_runs
    from hoptrace_collector.reading import locate, reading

    with reading(target := locate(store)) as query:
        covered = scope(query, run, since, until)
        frame = report.cost(query, covered, by or "agent")
        total = report.total(query, covered).row(0, named=True)
        runs = books.totals(query, covered).row(0, named=True)
        losses = books.losses(query)
    note_losses(losses.iter_rows())
    if output is not Format.TABLE:
        data.write_rows(frame, output)
    elif frame.height:
        show(frame, total, runs)
    if not runs["runs"]:
        note_no_runs(target, is_narrowed=bool(since or until))
    elif frame.is_empty():
        note("these runs have no model or tool calls; instrument the client, or use hoptrace.llm()")
