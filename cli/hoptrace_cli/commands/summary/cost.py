"""The `cost` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format

_BY_HELP = (
    "Group by agent, model, handoff, tool, version, service, environment, user, session, day, week,"
    " month or a tag's name. To combine groupings, repeat the option or use commas. Default: agent."
)
_TZ_HELP = "Time zone for days, weeks, months and dates, such as Europe/Berlin. Default: UTC."
_PREVIOUS_HELP = "Add each row's cost in the previous period, and the change. Needs --since."


def cost(
    by: Annotated[list[str] | None, typer.Option(metavar="WHAT", help=_BY_HELP)] = None,
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    tz: Annotated[str | None, typer.Option(metavar="ZONE", help=_TZ_HELP)] = None,
    previous: Annotated[bool, typer.Option("--previous", help=_PREVIOUS_HELP)] = False,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Break down cost by agent, model, day, tag and more.

    Example: hoptrace cost --by day,model --since 7d
    """
    from hoptrace_analysis.reports.summary import cost_periods
    from hoptrace_analysis.reports.time_zones import parse_zone
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.cost import print_cost

    zone = parse_zone(tz)
    with open_report(store, run, since, until, where, zone) as selection:
        build = cost_periods.with_previous_period if previous else cost_periods.breakdown
        breakdown = build(selection.query, selection.scope, by or "agent", zone)
    frame = breakdown.rows
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_cost(breakdown, selection.totals, zone)
    if frame.is_empty():
        selection.explain_empty(
            "these runs have no model or tool calls; instrument the client, or use hoptrace.llm()"
        )
