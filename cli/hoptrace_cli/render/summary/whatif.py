"""Prints the estimated cost with another model."""

import polars as pl

from hoptrace_analysis.formatting.humanize import count, money, plural
from hoptrace_analysis.reports.compare import change_text
from hoptrace_cli.render.output.terminal import Column, Row, print_text, table
from hoptrace_cli.render.summary.common import print_footer


def print_whatif(frame: pl.DataFrame, totals: Row, agent: str | None) -> None:
    model = frame.item(0, "whatif_model")
    sums = {c.name: c.sum() if c.count() else None for c in frame if c.dtype.is_numeric()}
    total_row: Row = sums | {"agent": "total", "model": ""}
    if frame["change_usd"].has_nulls():
        total_row["change_usd"] = None

    def relative(row: Row) -> str:
        return (
            f"{row['change_usd'] / row['cost_usd']:+,.0%}"
            if row["change_usd"] and row["cost_usd"]
            else ""
        )

    columns = [
        Column("agent", lambda r: r["agent"], is_text=True),
        Column("model", lambda r: "(unknown)" if r["model"] is None else r["model"], is_text=True),
        Column("calls", lambda r: count(r["model_calls"]), drop_order=2),
        Column("cost", lambda r: money(r["cost_usd"], r["unpriced_calls"])),
        Column(f"with {model}", lambda r: money(r["whatif_cost_usd"], r["whatif_unpriced_calls"])),
        Column("change", lambda r: change_text.format_change("cost_usd", r["change_usd"])),
        Column("", relative, drop_order=1),
    ]
    table(columns, frame.iter_rows(named=True), total_row if frame.height > 1 else None)

    unpriced = (
        totals["unpriced_calls"] - total_row["unpriced_calls"] + total_row["whatif_unpriced_calls"]
    )
    whatif_usd = (
        (totals["cost_usd"] or 0)
        - (total_row["cost_usd"] or 0)
        + (total_row["whatif_cost_usd"] or 0)
    )
    estimated = money(max(round(whatif_usd, 12), 0) or (None if unpriced else 0), unpriced)
    actual = money(totals["cost_usd"], totals["unpriced_calls"])
    who = agent or " and ".join(totals["filter"].agents) or "every agent"
    print_text(f"\nIf {who} had used {model}, the cost would be {estimated}, not {actual}.")
    print_text(
        "This assumes the same tokens and cache hits. Another model would count tokens "
        "differently and give different answers.",
        "yellow",
    )
    if without_usage := total_row["whatif_unpriced_calls"]:
        print_text(f"{plural(without_usage, 'call')} had no token counts to price.", "yellow")
    print_footer(totals, has_cost=False)
