"""The bill with another model."""

import polars as pl

from hoptrace_analysis.formatting.humanize import count, money, plural
from hoptrace_analysis.reports.compare import change_text
from hoptrace_cli.render.reports import summary
from hoptrace_cli.render.tables import Column, Row, say, table


def show(frame: pl.DataFrame, totals: Row, agent: str | None) -> None:
    model = frame.item(0, "whatif_model")
    total = {c.name: c.sum() if c.count() else None for c in frame if c.dtype.is_numeric()}
    last: Row = total | {"agent": "total", "model": ""}
    if frame["change_usd"].has_nulls():
        last["change_usd"] = None

    def relative(row: Row) -> str:
        return (
            f"{row['change_usd'] / row['cost_usd']:+,.0%}"
            if row["change_usd"] and row["cost_usd"]
            else ""
        )

    columns = [
        Column("agent", lambda r: r["agent"], is_text=True),
        Column("model", lambda r: "(unknown)" if r["model"] is None else r["model"], is_text=True),
        Column("calls", lambda r: count(r["model_calls"]), expendable=2),
        Column("cost", lambda r: money(r["cost_usd"], r["unpriced_calls"])),
        Column(f"with {model}", lambda r: money(r["whatif_cost_usd"], r["whatif_unpriced_calls"])),
        Column("change", lambda r: change_text.change("cost_usd", r["change_usd"])),
        Column("", relative, expendable=1),
    ]
    table(columns, frame.iter_rows(named=True), last if frame.height > 1 else None)

    unpriced = totals["unpriced_calls"] - last["unpriced_calls"] + last["whatif_unpriced_calls"]
    bill = (totals["cost_usd"] or 0) - (last["cost_usd"] or 0) + (last["whatif_cost_usd"] or 0)
    would_be = money(max(round(bill, 12), 0) or (None if unpriced else 0), unpriced)
    was = money(totals["cost_usd"], totals["unpriced_calls"])
    say(f"\nIf {agent or 'every agent'} had used {model}, the bill would be {would_be}, not {was}.")
    say(
        "That is for the same tokens and cache hits. Another model would count tokens differently, "
        "and answer differently.",
        "yellow",
    )
    if uncounted := last["whatif_unpriced_calls"]:
        say(f"{plural(uncounted, 'call')} had no token counts to price.", "yellow")
    summary(totals, has_cost=False)
