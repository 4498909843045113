"""Prints the table of costs."""

from datetime import tzinfo

from hoptrace_analysis.formatting.humanize import (
    cached_share,
    count,
    money,
    plural,
    share,
    signed_money,
    signed_percent,
    truncate,
)
from hoptrace_analysis.reports.summary.cost_groupings import TIME_UNITS, group_label
from hoptrace_analysis.reports.summary.cost_periods import Breakdown
from hoptrace_analysis.reports.time_zones import to_datetime
from hoptrace_cli.render.output.terminal import Column, Row, bar, print_text, table
from hoptrace_cli.render.summary.common import channel_label, print_filter

_MAX_KEY = 120
_PREVIOUS_COLUMNS = (
    Column("previous", lambda r: money(r["previous_cost_usd"], r["previous_unpriced_calls"])),
    Column("change", lambda r: signed_money(r["change_usd"])),
    Column("", lambda r: "" if r["change_share"] is None else signed_percent(r["change_share"])),
)


def print_cost(breakdown: Breakdown, run_totals: Row, zone: tzinfo) -> None:
    frame, total, groupings = breakdown.rows, breakdown.total, breakdown.groupings.columns
    keys = list(groupings)
    total_row = dict.fromkeys(keys, "") | {keys[0]: "total"} | total
    total_usd = total["cost_usd"]

    def token_column(side: str, drop_order: int) -> Column:
        def cell(row: Row) -> str:
            tokens, left_out = row[f"{side}_tokens"], row[f"calls_without_{side}"]
            tokens = None if tokens is None else round(tokens)
            return count(tokens, left_out) if row["model_calls"] else ""

        return Column(side, cell, drop_order=drop_order)

    def nonzero_column(title: str, name: str, drop_order: int, style: str = "") -> Column:
        return Column(title, lambda r: count(r[name]) if r[name] else "", False, style, drop_order)

    columns = [
        *(_key_column(name, groupings[name], zone) for name in keys if name != "receiver"),
        Column("cost", lambda r: money(r["cost_usd"], r["unpriced_calls"])),
        Column("share", lambda r: share(r["cost_usd"], total_usd)),
        Column(
            "", lambda r: "" if r is total_row else bar(r["cost_usd"], total_usd), True, "cyan", 5
        ),
        *(_PREVIOUS_COLUMNS if breakdown.previous else ()),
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
    _print_previous_period(breakdown)
    if unpriced := total["unpriced_calls"] + total.get("previous_unpriced_calls", 0):
        print_text(
            f"{plural(unpriced, 'unpriced call')} (+ means at least this much, "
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


def _print_previous_period(breakdown: Breakdown) -> None:
    if (previous := breakdown.previous) is None:
        return
    start, end = (
        f"{to_datetime(ns or 0, previous.zone):%Y-%m-%d %H:%M}"
        for ns in (previous.since_ns, previous.until_ns)
    )
    print_text(f"The previous period is from {start} until {end} ({previous.zone}).", "dim")
    if not breakdown.is_previous_complete:
        print_text(
            "The store does not go back to its start, so there are no percentages.", "yellow"
        )


def _key_column(name: str, grouping: str, zone: tzinfo) -> Column:
    if name == "sender":
        return Column(
            "handoff", lambda r: " → ".join(filter(None, (r["sender"], r["receiver"]))), True
        )

    def cell(row: Row) -> str:
        label = group_label(grouping, row[name])
        return channel_label(label) if name == "channel" else truncate(label, _MAX_KEY)

    return Column(f"{name} ({zone})" if grouping in TIME_UNITS else name, cell, is_text=True)
