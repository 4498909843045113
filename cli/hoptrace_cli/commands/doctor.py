"""The `doctor` command."""

from hoptrace_cli.commands.options import Format, Output, RunId, Since, Store, Until
from hoptrace_cli.render.text import note


def doctor(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Say what the spans lack, and how to mend it.

    Example: hoptrace doctor --since 24h
    """
    from hoptrace_analysis.reports import totals
    from hoptrace_analysis.reports.scope import scope
    from hoptrace_analysis.reports.summary import doctor as report
    from hoptrace_cli.render import data
    from hoptrace_cli.render.doctor import all_is_well, show
    from hoptrace_cli.render.hints import note_no_runs
    from hoptrace_collector.client.query import locate, open_query

    with open_query(target := locate(store)) as query:
        covered = scope(query, run, since, until)
        frame = report.doctor(query, covered)
        runs = totals.totals(query, covered).item(0, "runs")
    if output is not Format.TABLE:
        data.write_rows(frame, output)
    if not runs and frame.is_empty():
        note_no_runs(target, is_narrowed=bool(since or until))
    elif output is Format.TABLE:
        show(frame, runs)
    elif frame.is_empty():
        note(all_is_well(runs))
