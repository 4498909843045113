"""The `handoffs` command."""

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format


def handoffs(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Show each handoff's cost, wait time and errors.

    Example: hoptrace handoffs --format csv
    """
    from hoptrace_analysis.reports import totals
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.handoffs import print_handoffs

    with open_report(store, run, since, until, where) as selection:
        frame = totals.handoffs(selection.query, selection.scope)
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_handoffs(frame, selection.totals)
    if frame.is_empty():
        selection.explain_empty(
            "these runs have no handoffs; put @hoptrace.agent on each agent's function"
        )
