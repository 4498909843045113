"""Prints the table of agents."""

import polars as pl

from hoptrace_analysis.formatting.humanize import (
    cached_share,
    count,
    duration,
)
from hoptrace_cli.render.output.terminal import Column, Row, print_text, table
from hoptrace_cli.render.summary.common import (
    TablePrinter,
    cost_columns,
    critical_path_columns,
    nonzero_cell,
    print_footer,
    print_with_total,
)


def print_agents(frame: pl.DataFrame, totals: Row) -> None:
    print_agent_table(frame, totals)
    print_footer(
        totals, "critical: time on the critical path. The rest of that path is waits in handoffs."
    )
    if frame.filter(pl.col("cache_read_tokens").is_null(), pl.col("cost_usd") > 0).height:
        print_text(
            "Input with unknown cache counts is priced as uncached, so costs may be too high.",
            "yellow",
        )


def print_agent_table(
    frame: pl.DataFrame, totals: Row, limit: int | None = None, print_table: TablePrinter = table
) -> None:
    columns = [
        Column("agent", lambda r: r["agent"], is_text=True),
        *cost_columns(totals),
        *critical_path_columns(totals),
        Column("self", lambda r: duration(r["self_s"]), drop_order=2),
        Column("turns", lambda r: count(r["turns"]), drop_order=3),
        Column("calls", lambda r: count(r["model_calls"]), drop_order=1),
        Column("input", lambda r: count(r["input_tokens"], r["calls_without_input"]), drop_order=6),
        Column("cached", _cached_cell, drop_order=8),
        Column(
            "output", lambda r: count(r["output_tokens"], r["calls_without_output"]), drop_order=7
        ),
        Column("errors", nonzero_cell("errors"), style="red", drop_order=1),
    ]
    print_with_total(columns, frame, totals, "agent", limit, print_table)


def _cached_cell(row: Row) -> str:
    return cached_share(row["cache_read_tokens"], row["input_tokens"])
