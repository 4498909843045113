"""The `cost` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Format, Output, RunId, Since, Store, Until
from hoptrace_cli.commands.report_scope import covering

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
    from hoptrace_analysis.reports.summary import cost as report
    from hoptrace_cli.render import data
    from hoptrace_cli.render.cost import show

    with covering(store, run, since, until) as covered:
        frame = report.cost(covered.query, covered.scope, by or "agent")
        total = report.total(covered.query, covered.scope).row(0, named=True)
    if output is not Format.TABLE:
        data.write_rows(frame, output)
    elif frame.height:
        show(frame, total, covered.totals)
    if frame.is_empty():
        covered.note_if_runs(
            "these runs have no model or tool calls; instrument the client, or use hoptrace.llm()"
        )
