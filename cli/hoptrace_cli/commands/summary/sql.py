"""The `sql` command."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Output, Store
from hoptrace_cli.render.output.formats import Format
from hoptrace_cli.render.output.stderr import note_no_runs


def sql(
    query: Annotated[
        str,
        typer.Argument(metavar="QUERY", help="A SELECT statement. `show tables` lists the views."),
    ],
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Query the store with DuckDB SQL.

    Example: hoptrace sql "select name, sum(cost_usd) from calls group by 1"
    """
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.sql import print_query_result
    from hoptrace_collector.client.query import open_query, resolve_target

    with open_query(target := resolve_target(store)) as run_query:
        frame = run_query(query, {})
        is_empty = run_query("select 1 from internal.spans limit 1", {}).is_empty()
    if output is Format.TABLE:
        print_query_result(frame)
    else:
        json_csv.write_rows(frame, output)
    if is_empty:
        note_no_runs(target, has_time_range=False)
