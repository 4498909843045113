"""Prints the table of handoffs."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.formatting.humanize import (
    count,
    duration,
    money,
    percent,
    size,
)
from hoptrace_analysis.reports.totals import failing_pairs
from hoptrace_cli.render.output.terminal import Column, Row, print_text, table
from hoptrace_cli.render.summary.common import (
    TablePrinter,
    channel_label,
    cost_columns,
    critical_path_columns,
    nonzero_cell,
    print_footer,
    print_with_total,
)


def print_handoffs(frame: pl.DataFrame, totals: Row) -> None:
    print_handoff_table(frame, totals)
    # These rates differ from a row's own errors and count.
    split_pairs = failing_pairs(frame).filter(pl.col("pair_count") > pl.col("count"))
    for row in split_pairs.iter_rows(named=True):
        print_text(
            f"{row['sender']} → {row['receiver']} failed {count(row['pair_errors'])} of "
            f"{count(row['pair_count'])} times, over all its channels."
        )
    legend = (
        "cost: what the receiver spent on it. "
        "downstream: all the cost that it led to, so rows overlap."
    )
    if "order" in frame["channel"]:
        legend += "\norder?: this handoff was not recorded, but inferred from the order of turns."
    print_footer(totals, legend)


def print_handoff_table(
    frame: pl.DataFrame, totals: Row, limit: int | None = None, print_table: TablePrinter = table
) -> None:
    def blank_in_total(cell: Callable[[Row], str]) -> Callable[[Row], str]:
        return lambda row: "" if "total" in row else cell(row)

    def carry(row: Row) -> str:
        return f"~{money(row['carry_cost_usd'])}" if row["carry_cost_usd"] else ""

    def failure_rate(row: Row) -> str:
        return percent(row["error_rate"]) if row["errors"] else ""

    columns = [
        Column("handoff", lambda r: " → ".join(filter(None, (r["sender"], r["receiver"]))), True),
        Column("channel", lambda r: channel_label(r["channel"]), is_text=True),
        *cost_columns(totals),
        Column("wait", lambda r: duration(r["wait_s"]), drop_order=1),
        *critical_path_columns(totals),
        Column("count", lambda r: count(r["count"]), drop_order=2),
        Column(
            "downstream",
            blank_in_total(lambda r: money(r["downstream_cost_usd"], totals["unpriced_calls"])),
            drop_order=6,
        ),
        Column(
            "payload",
            blank_in_total(lambda r: size(r["payload_bytes"]) if r["payload_bytes"] else ""),
            drop_order=7,
        ),
        Column("carry (est.)", blank_in_total(carry), drop_order=8),
        Column("errors", nonzero_cell("errors"), style="red", drop_order=1),
        Column("failure rate", blank_in_total(failure_rate), style="red", drop_order=3),
        Column("pending", nonzero_cell("pending"), style="yellow", drop_order=1),
    ]
    print_with_total(columns, frame, totals, "sender", limit, print_table)
