"""The `compare` command."""

from contextlib import suppress
from typing import Annotated

import typer

from hoptrace_analysis.errors import NoRunsError
from hoptrace_cli.commands.options import Output, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import open_report
from hoptrace_cli.render.output.formats import Format


def compare(
    before: Annotated[
        str | None, typer.Argument(metavar="BEFORE", help="A version, or a period such as 14d..7d.")
    ] = None,
    after: Annotated[
        str | None,
        typer.Argument(
            metavar="AFTER",
            help="Another version or period. If you give only one, it is compared with the one "
            "before it.",
        ),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare versions of this agent.")
    ] = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    full: Annotated[
        bool, typer.Option("--full", help="Also show figures with no clear change.")
    ] = False,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Compare two versions or periods, and explain a change in cost.

    By default, compares the two latest versions. If there are not two, compares the last week with
    the week before.

    Example: hoptrace compare 1.4 1.5
    """
    from hoptrace_analysis.reports.compare import comparison as report
    from hoptrace_cli.render.compare import print_comparison
    from hoptrace_cli.render.output import json_csv

    result = None
    with open_report(store, where=where) as selection, suppress(NoRunsError):
        result = report.compare(
            selection.query,
            before,
            after,
            agent=agent,
            since=since,
            until=until,
            where=selection.scope.filter,
        )
    if output is Format.JSON:
        json_csv.write_json(result.to_dict() if result else {})
    elif result and output is Format.CSV:
        json_csv.write_rows(report.as_table(result), output)
    elif result:
        print_comparison(result, selection.totals, full)
