"""The `doctor` command."""

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.render.output.formats import Format
from hoptrace_cli.render.output.stderr import note, note_no_runs


def doctor(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Check stored traces for missing data, and suggest fixes.

    Example: hoptrace doctor --since 24h
    """
    from hoptrace_analysis.reports.doctor import report
    from hoptrace_analysis.reports.doctor.coverage import coverage
    from hoptrace_analysis.reports.scope import scope
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.common import print_filter
    from hoptrace_cli.render.summary.doctor import all_clear, print_problems
    from hoptrace_collector.client.query import open_query, resolve_target

    with open_query(target := resolve_target(store)) as query:
        run_scope = scope(query, run, since, until, where)
        frame = report.doctor(query, run_scope)
        checked = coverage(query, run_scope)
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    if not checked.runs and frame.is_empty():
        note_no_runs(target, bool(since or until), where=str(run_scope.filter))
    elif output is Format.TABLE:
        print_problems(frame, checked)
        print_filter(run_scope.filter)
    elif frame.is_empty():
        for line in all_clear(checked):
            note(line)
        if run_scope.filter:
            note(f"only runs where {run_scope.filter} were checked")
