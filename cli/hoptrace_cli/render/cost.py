"""The table of costs."""

import polars as pl

from hoptrace_analysis.formatting.humanize import count, money, plural, share, truncate
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports.summary.cost import FIGURES
from hoptrace_cli.render.reports import channel
from hoptrace_cli.render.tables import Column, Row, bar, say, table

_MAX_KEY = 120
# A model call has no tool, and a tool call no model.
_ABSENT = {"model": "(tools)", "tool": "(models)"}


def show(frame: pl.DataFrame, total: Row, runs: Row) -> None:
    keys = [name for name in frame.columns if name not in FIGURES]
    last = dict.fromkeys(keys, "") | {keys[0]: "total"} | total
    whole = total["cost_usd"]

    def tokens(title: str, name: str, expendable: int) -> Column:
        def cell(row: Row) -> str:
            return count(row[name] and round(row[name])) if row["model_calls"] else ""

        return Column(title, cell, expendable=expendable)

    def nonzero(title: str, name: str, expendable: int, style: str = "") -> Column:
        return Column(title, lambda r: count(r[name]) if r[name] else "", False, style, expendable)

    columns = [
        *(_key_column(name) for name in keys if name != "receiver"),
        Column("cost", lambda r: money(r["cost_usd"], r["unpriced_calls"])),
        Column("share", lambda r: share(r["cost_usd"], whole)),
        Column("", lambda r: "" if r is last else bar(r["cost_usd"], whole), True, "cyan", 5),
        nonzero("calls", "model_calls", 2),
        nonzero("unpriced", "unpriced_calls", 1, "yellow"),
        nonzero("tool calls", "tool_calls", 1 if "tool" in keys else 9),
        tokens("input", "input_tokens", 6),
        Column("cached", lambda r: share(r["cache_read_tokens"], r["input_tokens"]), expendable=8),
        tokens("output", "output_tokens", 7),
    ]
    table(columns, frame.iter_rows(named=True), last if frame.height > 1 else None)
    simulated = f", {runs['simulated_runs']:,} simulated" if runs["simulated_runs"] else ""
    say(f"\n{plural(runs['runs'], 'run')}{simulated} · {money(whole, total['unpriced_calls'])}")
    if total["unpriced_calls"]:
        say(
            f"{plural(total['unpriced_calls'], 'unpriced call')} (+ lacks some, ? lacks all); "
            "`hoptrace doctor` says why.",
            "yellow",
        )
    if total["emitter_cost_usd"]:
        say(f"{money(total['emitter_cost_usd'])} of it is as emitters reported it.", "yellow")
    if "tool" in keys and total["tool_calls"]:
        say("A tool is free unless it has a price in prices.toml, or a cost_usd.", "dim")
    if frame["model_calls"].sum() > total["model_calls"]:
        say("Handoffs that share a call split its cost and tokens, and each counts it.", "dim")


def _key_column(name: str) -> Column:
    if name == "sender":
        return Column(
            "handoff", lambda r: " → ".join(filter(None, (r["sender"], r["receiver"]))), True
        )

    def cell(row: Row) -> str:
        if row[name] is None:
            return _ABSENT.get(name, NO_AGENT)
        return channel(row[name]) if name == "channel" else truncate(str(row[name]), _MAX_KEY)

    return Column("day (UTC)" if name == "day" else name, cell, is_text=True)
