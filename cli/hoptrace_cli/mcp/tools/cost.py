"""The `cost` tool."""

from hoptrace_analysis.formatting.humanize import money
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.filters import Where, resolve_filter
from hoptrace_analysis.reports.scope import scope
from hoptrace_analysis.reports.summary import cost as reports
from hoptrace_cli.mcp.answer import Answer
from hoptrace_cli.mcp.tools.rows import compact, cost_notes, filter_fields
from hoptrace_cli.mcp.tools.tool import OFFSET, PERIOD, WHERE, Tool, string

_MAX_ROWS = 50
_ROW_BYTES = 1_500
_FIGURES = (
    *("cost_usd", "unpriced_calls", "model_calls", "tool_calls"),
    *("input_tokens", "output_tokens", "cache_read_tokens"),
)


def cost(
    query: Query,
    by: str = "agent",
    run: str | None = None,
    since: str | None = None,
    until: str | None = None,
    where: Where | None = None,
    offset: int = 0,
) -> Answer:
    selected = scope(query, run, since, until, resolve_filter(query, where, respell=True))
    frame = reports.cost(query, selected, by)
    total = reports.total(query, selected).row(0, named=True)
    run_totals = totals.totals(query, selected).row(0, named=True)
    keys = [name for name in frame.columns if name not in reports.FIGURE_COLUMNS]
    notes = cost_notes(run_totals)
    if selected.filter.agents:
        notes.append("The other agents' calls are left out.")
    if frame.is_empty():
        notes.append("There is no model call or tool call in this selection.")
    if total["emitter_cost_usd"]:
        notes.append(f"{money(total['emitter_cost_usd'])} is cost reported by emitters.")
    if "tool" in keys and total["tool_calls"]:
        notes.append("A tool is free unless it has a price in prices.toml, or a cost_usd.")
    if frame["model_calls"].sum() > total["model_calls"]:
        notes.append("Handoffs that share a call split its cost, but each counts it as a call.")
    # The group is nested, because a tag can have the name of a figure.
    rows = [
        {"group": {key: row[key] for key in keys}} | compact(row, _FIGURES)
        for row in frame.slice(offset, _MAX_ROWS).iter_rows(named=True)
    ]
    head = {"total": {"runs": run_totals["runs"]} | compact(total, _FIGURES)}
    if selected.filter and not run_totals["runs"]:
        head = {"total": {"runs": 0}}  # A cost of $0 would read as an answer.
    head |= filter_fields(selected.filter)
    return Answer(rows, offset, frame.height, head, notes, row_bytes=_ROW_BYTES)


TOOL = Tool(
    cost,
    "Break down cost and tokens, most expensive first, for one run or many. Every grouping adds up "
    "to the same total. A figure with + is at least that much, and ? is unknown.",
    {
        "by": string(
            "agent (the default), model, handoff, tool, version, service, environment, user, "
            "session, day, week, month (all UTC) or tag:NAME. "
            "Combine them with commas, as in day,model."
        ),
        "run": string("Only the run with this id. Default: every run."),
        **PERIOD,
        "where": WHERE,
        "offset": OFFSET,
    },
)
