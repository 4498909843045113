"""A comparison, and its table of changes."""

import math
from collections.abc import Iterable

import polars as pl

from hoptrace_analysis.formatting.humanize import count, plural
from hoptrace_analysis.reports.compare import change_text
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT
from hoptrace_analysis.reports.compare.comparison import Comparison
from hoptrace_analysis.reports.compare.cost_split import PARTS
from hoptrace_cli.render.tables import Column, Row, heading, say, table

_STYLES = {"worse": "red", "better": "green", "unpriced": "yellow"}
INTERVALS = "Figures are means per run. The intervals all hold together, with 95% confidence."


def comparison(found: Comparison, totals: Row, is_full: bool) -> None:
    say(
        f"{found.before} ({plural(found.runs_before, 'run')}) → "
        f"{found.after} ({plural(found.runs_after, 'run')})",
        "bold",
    )
    say(found.summary)
    is_news = pl.col("verdict").is_in([*SIGNIFICANT, "unpriced"])
    # With too few runs for any verdict, the agents' costs are still what one came to see.
    is_bare = (pl.col("verdict") == "too few runs") & (pl.col("metric") == "cost_usd")
    is_shown = is_news | (pl.col("level") == "run") | (is_bare & (pl.col("level") == "agent"))
    shown = found.changes if is_full else found.changes.filter(is_shown)
    # Apart, since the names of handoffs are long.
    for rows in shown.with_columns(apart=pl.col("level") == "handoff").partition_by("apart"):
        say("")
        change_table(rows.to_dicts())
    if hidden := found.changes.height - shown.height:
        say(f"… and {plural(hidden, 'figure')} with no clear change; --full shows them", "dim")
    costs = shown.filter(level="agent", metric="cost_usd")["agent"]
    _split_table(found.cost_split, set(costs))
    say(f"\n{INTERVALS}", "dim")
    if totals["simulated_runs"]:
        say(f"The store has {plural(totals['simulated_runs'], 'simulated run')}.", "dim")
    if "unpriced" in shown["verdict"]:
        say("A cost marked + lacks unpriced calls; `hoptrace doctor` says why.", "yellow")


def change_table(rows: list[Row]) -> None:
    firsts = {id(row) for row in _firsts(rows)}

    def side(name: str, expendable: int = 0) -> Column:
        def cell(row: Row) -> str:
            return change_text.value(row["metric"], row[name], row[f"unpriced_{name}"])

        return Column(name, cell, expendable=expendable)

    def style(row: Row) -> str:
        return _STYLES.get(row["verdict"], "dim")

    columns = [
        Column("", lambda r: r["subject"] if id(r) in firsts else "", is_text=True),
        Column("", change_text.metric_name, is_text=True),
        side("before", 2),
        side("after", 2),
        Column("change", lambda r: change_text.change(r["metric"], r["change"]), style=style),
        Column("", change_text.relative, style=style, expendable=3),
        Column("interval", change_text.interval, expendable=1),
        Column(
            "runs", lambda r: f"{count(r['runs_before'])}/{count(r['runs_after'])}", expendable=4
        ),
        Column("", lambda r: r["verdict"], True, style),
    ]
    table(columns, rows)


def _firsts(rows: list[Row]) -> Iterable[Row]:
    return (
        row
        for earlier, row in zip([{}, *rows], rows, strict=False)
        if (earlier.get("level"), earlier.get("subject")) != (row["level"], row["subject"])
    )


def _split_table(split: pl.DataFrame, agents: set[str]) -> None:
    whole, *each = split.to_dicts()
    rows = [row for row in each if row["agent"] in agents]
    if len(rows) < len(each) and rows:
        rest = split.filter(~pl.col("agent").is_in(agents)).drop("agent").sum().row(0, named=True)
        rows.append(rest | {"agent": "the others"})
    largest = max(abs(row[part]) for row in (whole, *rows) for part in PARTS)
    if largest < 1e-12:
        return
    # One precision for all, so that the eye can add them, and skips what is next to nothing.
    decimals = max(2, 2 - math.floor(math.log10(largest)))
    parts = [part for part in PARTS if any(round(row[part], decimals) for row in (whole, *rows))]

    def dollars(title: str, name: str) -> Column:
        def cell(row: Row) -> str:
            usd = round(row[name], decimals)
            return f"{'+' if usd > 0 else '-'}${abs(usd):,.{decimals}f}" if usd else ""

        return Column(title, cell)

    heading("What the change in cost per run is made of")
    columns = [
        Column("", lambda r: r["agent"], is_text=True),
        dollars("change", "change_usd"),
        *(dollars(part.removesuffix("_usd"), part) for part in parts),
    ]
    table(columns, rows, whole | {"agent": "run"})
    if "unpriced_usd" in parts:
        say("unpriced: calls that lost or gained a known price. It is no real change.", "yellow")


def with_split(found: Comparison) -> pl.DataFrame:
    """The changes, with each part of a change in cost as a column."""
    level = pl.when(pl.col("agent").is_null()).then(pl.lit("run")).otherwise(pl.lit("agent"))
    split = found.cost_split.drop("change_usd").with_columns(level=level, metric=pl.lit("cost_usd"))
    keys = ["level", "agent", "metric"]
    return found.changes.join(split, keys, "left", nulls_equal=True, maintain_order="left")
