"""The `trends` command."""

from hoptrace_cli.commands.options import Output, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format


def trends(
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Show changes in agents, low scores and failing handoffs.

    Compares the later half of the runs with the earlier half, to find agents that are getting
    slower or more expensive, and says why the total cost moved.

    Example: hoptrace trends --since 14d
    """
    from hoptrace_analysis.reports.compare import trends as report
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.trends import print_trends, trends_as_frame

    with open_report(store, None, since, until, where) as selection:
        result = report.trends(selection.query, selection.scope)
    if output is Format.JSON:
        json_csv.write_json(result.to_dict())
    elif output is Format.CSV:
        json_csv.write_rows(trends_as_frame(result), output)
    elif selection.totals["runs"]:
        print_trends(result, selection.totals)
