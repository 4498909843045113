"""The `sql` tool. The store itself refuses writes and files, and stops a query that runs on."""

from hoptrace_analysis.facts.views import VIEWS
from hoptrace_analysis.formatting.escape import to_json_value
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.scope import scope
from hoptrace_cli.mcp.answer import ROW_BYTES, Answer
from hoptrace_cli.mcp.tools.tool import OFFSET, Tool, string

_MAX_ROWS = 200
_SHARED_ROW_BYTES = 2_000


def sql(run_query: Query, query: str, offset: int = 0) -> Answer:
    frame = run_query(query, {})
    notes = [] if frame.height else ["The query returned no rows."]
    if "usd" in " ".join([query, *frame.columns]).lower():
        unpriced = totals.totals(run_query, scope(run_query)).item(0, "unpriced_calls")
        if unpriced:
            notes.append(
                f"The store has {plural(unpriced, 'call')} unpriced in whole or in part. A cost is "
                "a lower bound wherever unpriced_calls > 0 or is_partial, and null is unknown."
            )
    page = frame.slice(offset, _MAX_ROWS)
    return Answer(
        (to_json_value(list(row)) for row in page.iter_rows(buffer_size=1)),
        offset,
        frame.height,
        head={"columns": frame.columns},
        notes=notes,
        row_bytes=ROW_BYTES if frame.height == 1 else _SHARED_ROW_BYTES,
        how_to_read_cut="Select one row, fewer columns, or substr(value, start, 8000).",
    )


TOOL = Tool(
    sql,
    "Run one read-only SELECT in DuckDB's dialect, for what the other tools do not answer. The "
    f"views are {', '.join(VIEWS)}. `describe calls` lists a view's columns. Views join on run_id, "
    "and `calls` has a row for each model call and tool call. Read an attribute of `spans` with "
    "(attributes ->> 'gen_ai.request.model'). Times are in UTC, durations in seconds and costs in "
    "US dollars; null is unknown, and a cost is a lower bound where unpriced_calls > 0. A query "
    "cannot write or read files, and by default is stopped after 30 s. Each page runs it again, so "
    "use ORDER BY when paging.",
    {"query": string("One SELECT statement."), "offset": OFFSET},
    required=("query",),
    needs_traces=False,
)
