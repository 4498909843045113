"""The `cost` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format

_BY_HELP = (
    "Group by agent, model, handoff, tool, day, session, user, version or a tag's name."
    " To combine groupings, repeat the option or use commas. Default: agent."
)


def cost(
    by: Annotated[list[str] | None, typer.Option(metavar="WHAT", help=_BY_HELP)] = None,
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Break down cost by agent, model, day, tag and more.

    Example: hoptrace cost --by day,model --since 7d
    """
    from hoptrace_analysis.reports.summary import cost as report
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.cost import print_cost

    with open_report(store, run, since, until, where) as selection:
        frame = report.cost(selection.query, selection.scope, by or "agent")
        total = report.total(selection.query, selection.scope).row(0, named=True)
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_cost(frame, total, selection.totals)
    if frame.is_empty():
        selection.explain_empty(
            "these runs have no model or tool calls; instrument the client, or use hoptrace.llm()"
        )
