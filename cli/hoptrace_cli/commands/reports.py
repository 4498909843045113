"""The commands that read a store."""

from typing import Annotated

import typer

from hoptrace_cli.commands.options import Format, Output, RunId, Since, Store, Until
from hoptrace_cli.commands.report_scope import covering
from hoptrace_cli.render.hints import note_no_runs

_RUNS_IN_A_TABLE = 40


def runs(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"At most this many. Default: {_RUNS_IN_A_TABLE} in a table, else all."
        ),
    ] = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """List the runs, newest first.

    Example: hoptrace runs --since 24h
    """
    limit = limit or (_RUNS_IN_A_TABLE if output is Format.TABLE else None)
    _report("runs", store, output, run, since, until, limit=limit)


def agents(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Show which agents took the money and the time.

    Example: hoptrace agents --since 7d
    """
    _report("agents", store, output, run, since, until)


def handoffs(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Show what each handoff cost, and how long it waited.

    Example: hoptrace handoffs --format csv
    """
    _report("handoffs", store, output, run, since, until)


def _report(
    name: str,
    store: str | None,
    output: Format,
    run: str | None,
    since: str | None,
    until: str | None,
    **options: object,
) -> None:
    from hoptrace_analysis.reports import totals
    from hoptrace_cli.render import data, reports

    with covering(store, run, since, until) as covered:
        frame = getattr(totals, name)(covered.query, covered.scope, **options)
    if output is not Format.TABLE:
        data.write_rows(frame, output)
    elif frame.height:
        getattr(reports, name)(frame, covered.totals)
    if frame.is_empty():
        covered.note_if_runs(
            f"these runs have no {name}; put @hoptrace.agent on each agent's function"
        )


def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="One SELECT; `show tables` lists the views.")
    ],
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """Query the store with DuckDB's SQL.

    Example: hoptrace sql "select name, sum(cost_usd) from calls group by 1"
    """
    from hoptrace_cli.render import data, reports
    from hoptrace_collector.client.query import locate, open_query

    with open_query(target := locate(store)) as run:
        frame = run(query, {})
        is_empty = run("select 1 from internal.spans limit 1", {}).is_empty()
    if output is Format.TABLE:
        reports.rows(frame)
    else:
        data.write_rows(frame, output)
    if is_empty:
        note_no_runs(target, is_narrowed=False)
