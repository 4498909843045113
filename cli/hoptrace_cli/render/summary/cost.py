"""Prints the table of costs."""

import polars as pl

from hoptrace_analysis.formatting.humanize import (
    cached_share,
    count,
    money,
    plural,
    share,
    truncate,
)
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports.summary.cost import FIGURE_COLUMNS
from hoptrace_cli.render.output.terminal import Column, Row, bar, print_text, table
from hoptrace_cli.render.summary.common import channel_label, print_filter

_MAX_KEY = 120
# A model call has no tool, and a tool call no model.
_NULL_LABELS = {"model": "(tools)", "tool": "(models)"}


def print_cost(frame: pl.DataFrame, total: Row, run_totals: Row) -> None:
    keys = [name for name in frame.columns if name not in FIGURE_COLUMNS]
    total_row = dict.fromkeys(keys, "") | {keys[0]: "total"} | total
    total_usd = total["cost_usd"]

    def token_column(side: str, drop_order: int) -> Column:
        def cell(row: Row) -> str:
            tokens, left_out = row[f"{side}_tokens"], row[f"calls_without_{side}"]
            return count(tokens and round(tokens), left_out) if row["model_calls"] else ""

        return Column(side, cell, drop_order=drop_order)

    def nonzero_column(title: str, name: str, drop_order: int, style: str = "") -> Column:
        return Column(title, lambda r: count(r[name]) if r[name] else "", False, style, drop_order)

    columns = [
        *(_key_column(name) for name in keys if name != "receiver"),
        Column("cost", lambda r: money(r["cost_usd"], r["unpriced_calls"])),
        Column("share", lambda r: share(r["cost_usd"], total_usd)),
        Column(
            "", lambda r: "" if r is total_row else bar(r["cost_usd"], total_usd), True, "cyan", 5
        ),
        nonzero_column("calls", "model_calls", 2),
        nonzero_column("unpriced", "unpriced_calls", 1, "yellow"),
        nonzero_column("tool calls", "tool_calls", 1 if "tool" in keys else 9),
        token_column("input", 6),
        Column(
            "cached",
            lambda r: cached_share(r["cache_read_tokens"], r["input_tokens"]),
            drop_order=8,
        ),
        token_column("output", 7),
    ]
    table(columns, frame.iter_rows(named=True), total_row if frame.height > 1 else None)
    simulated = (
        f", {run_totals['simulated_runs']:,} simulated" if run_totals["simulated_runs"] else ""
    )
    cost = money(total_usd, total["unpriced_calls"])
    print_text(f"\n{plural(run_totals['runs'], 'run')}{simulated} · {cost}")
    print_filter(run_totals.get("filter"), "The other agents' calls are left out.")
    if total["unpriced_calls"]:
        print_text(
            f"{plural(total['unpriced_calls'], 'unpriced call')} (+ means at least this much, "
            "? means unknown); see `hoptrace doctor`.",
            "yellow",
        )
    if total["emitter_cost_usd"]:
        print_text(f"{money(total['emitter_cost_usd'])} is cost reported by emitters.", "yellow")
    if "tool" in keys and total["tool_calls"]:
        print_text("A tool is free unless it has a price in prices.toml, or a cost_usd.", "dim")
    if frame["model_calls"].sum() > total["model_calls"]:
        print_text(
            "Handoffs that share a call split its cost and tokens, but each counts it as a call.",
            "dim",
        )


def _key_column(name: str) -> Column:
    if name == "sender":
        return Column(
            "handoff", lambda r: " → ".join(filter(None, (r["sender"], r["receiver"]))), True
        )

    def cell(row: Row) -> str:
        if row[name] is None:
            return _NULL_LABELS.get(name, NO_AGENT)
        return channel_label(row[name]) if name == "channel" else truncate(str(row[name]), _MAX_KEY)

    return Column("day (UTC)" if name == "day" else name, cell, is_text=True)
