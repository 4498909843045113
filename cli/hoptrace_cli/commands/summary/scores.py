"""The `scores` command."""

from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format


def scores(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Summarise the scores of each agent and of whole runs. For one run, show the comments too.

    Example: hoptrace scores --since 7d
    """
    from hoptrace_analysis.findings.scores import current_scores
    from hoptrace_analysis.reports.run.load_run import load_run
    from hoptrace_analysis.reports.summary import scores as report
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.common import print_footer
    from hoptrace_cli.render.summary.scores import (
        NO_SCORES,
        SCORE_LEGEND,
        print_score_history,
        print_score_table,
    )

    with open_report(store, run, since, until, where) as selection:
        frame = report.scores(selection.query, selection.scope)
        shows_history = run is not None and output is Format.TABLE and frame.height
        history = current_scores(load_run(selection.query, run).run) if shows_history else []
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_score_table(frame)
        print_footer(selection.totals, SCORE_LEGEND, has_cost=False)
        print_score_history([score for score in history if score.comment or score.earlier])
    if frame.is_empty():
        selection.explain_empty(NO_SCORES)
