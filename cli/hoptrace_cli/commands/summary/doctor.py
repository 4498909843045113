"""The `doctor` command."""

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until
from hoptrace_cli.render.output.formats import Format
from hoptrace_cli.render.output.stderr import note, note_no_runs


def doctor(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Check stored traces for missing data, and suggest fixes.

    Example: hoptrace doctor --since 24h
    """
    from hoptrace_analysis.reports import totals
    from hoptrace_analysis.reports.scope import scope
    from hoptrace_analysis.reports.summary import doctor as report
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.doctor import no_problems_text, print_problems
    from hoptrace_collector.client.query import open_query, resolve_target

    with open_query(target := resolve_target(store)) as query:
        run_scope = scope(query, run, since, until)
        frame = report.doctor(query, run_scope)
        run_count = totals.totals(query, run_scope).item(0, "runs")
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    if not run_count and frame.is_empty():
        note_no_runs(target, has_time_range=bool(since or until))
    elif output is Format.TABLE:
        print_problems(frame, run_count)
    elif frame.is_empty():
        note(no_problems_text(run_count))
