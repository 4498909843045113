"""The `runs` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Output, RunId, Since, Store, Until, Where
from hoptrace_cli.commands.report_scope import ReportScope, open_report
from hoptrace_cli.render.output.formats import Format
from hoptrace_cli.render.output.stderr import note

if TYPE_CHECKING:
    from hoptrace_analysis.reports.summary.search import Filters

_DEFAULT_TABLE_ROWS = 40


def runs(
    run: RunId = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    text: Annotated[
        str | None,
        typer.Option(
            metavar="PHRASE",
            help="List only the runs with this phrase in their question, name, id, session, user, "
            "tags, errors or findings.",
        ),
    ] = None,
    content: Annotated[
        bool,
        typer.Option(
            "--content",
            help="Look for --text in all prompts, answers, arguments and results too. This reads "
            "every span of the selected runs.",
        ),
    ] = False,
    chat: Annotated[
        bool,
        typer.Option(
            "--chat",
            help="Show each run's question and answer, oldest first. Use it with --where "
            "session=ID or --where user=ID.",
        ),
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Maximum number of runs to list. "
            f"Default: {_DEFAULT_TABLE_ROWS} in a table, otherwise all.",
        ),
    ] = None,
    other_traces: Annotated[
        bool,
        typer.Option(
            "--other-traces",
            help="List the traces that are not runs instead, such as health checks. They have no "
            "agent, model call, tool or message.",
        ),
    ] = False,
    output: Output = Format.TABLE,
    store: Store = None,
) -> None:
    """List runs, newest first.

    Example: hoptrace runs --since 24h --text "cancellation fee" --content
    """
    from hoptrace_analysis.reports import totals
    from hoptrace_analysis.reports.summary import search
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.runs import note_search, print_runs

    filters = search.text_filter(text, content, other_traces)
    limit = limit or (_DEFAULT_TABLE_ROWS if output is Format.TABLE else None)
    if chat and other_traces:
        raise HoptraceError("other traces have no questions or answers; leave out --chat")
    if chat:
        with open_report(store, run, since, until, where) as selection:
            _print_chat(selection, filters, limit, output)
        return
    if other_traces:
        _list_other_traces(store, run, since, until, where, limit, output)
        return
    with open_report(store, run, since, until, where) as selection:
        query, sums = selection.query, selection.totals
        matched = search.apply_filters(query, selection.scope, filters)
        frame = search.list_runs(query, matched, filters, limit)
        if (text_search := filters.text_search) and sums["runs"]:
            caveat = text_search.caveat(query, selection.scope)
            note_search(text_search, frame.height, sums["runs"], caveat)
            sums = sums | totals.totals(query, matched).row(0, named=True)
    if output is not Format.TABLE:
        json_csv.write_rows(frame, output)
    elif frame.height:
        print_runs(frame, sums, text_search.phrase if text_search else None)


def _print_chat(
    selection: ReportScope, filters: "Filters", limit: int | None, output: Format
) -> None:
    from hoptrace_analysis.reports import totals
    from hoptrace_analysis.reports.summary.conversation import conversation
    from hoptrace_analysis.reports.summary.search import apply_filters
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.conversation import print_conversation
    from hoptrace_cli.render.summary.runs import note_search

    query = selection.query
    matched = apply_filters(query, selection.scope, filters)
    total = totals.totals(query, matched)["runs"].item()
    earlier = max(total - (limit or total), 0)
    frame = conversation(query, matched, earlier)
    if output is Format.TABLE:
        print_conversation(frame)
    else:
        json_csv.write_rows(frame, output)
    if (text_search := filters.text_search) and (searched := selection.totals["runs"]):
        note_search(text_search, total, searched, text_search.caveat(query, selection.scope))
    if earlier:
        note(f"these are the latest {frame.height:,} of {total:,} runs; for more, raise --limit")


def _list_other_traces(
    store: str | None,
    run: str | None,
    since: str | None,
    until: str | None,
    where: list[str] | None,
    limit: int | None,
    output: Format,
) -> None:
    from hoptrace_analysis.reports import totals
    from hoptrace_analysis.reports.scope import scope
    from hoptrace_cli.render.output import json_csv
    from hoptrace_cli.render.summary.common import print_filter
    from hoptrace_cli.render.summary.runs import print_other_traces
    from hoptrace_collector.client.query import open_query, resolve_target

    with open_query(resolve_target(store)) as query:
        selected = scope(query, run, since, until, where)
        frame = totals.runs(query, selected, limit, other_traces=True)
        total = totals.count_other_traces(query, selected)
    if output is Format.TABLE:
        print_other_traces(frame, total)
        print_filter(selected.filter)
    else:
        json_csv.write_rows(frame, output)
