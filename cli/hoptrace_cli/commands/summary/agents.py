"""The `agents` command."""

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format


def agents(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Show each agent's cost, time, tokens and errors.

    Example: hoptrace agents --since 7d
    """
    from hoptrace_analysis.reports import totals
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.agents import print_agents

    with open_report(store, run, since, until, where) as selection:
        frame = totals.agents(selection.query, selection.scope)
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_agents(frame, selection.totals)
    if frame.is_empty():
        selection.explain_empty(
            "these runs have no agents; put @hoptrace.agent on each agent's function"
        )
