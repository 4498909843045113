"""Prints a comparison: its summary, its changes, and the causes of the change in cost."""

import math
from collections.abc import Iterable

import polars as pl

from hoptrace_analysis.formatting.humanize import count, money, plural, signed_money
from hoptrace_analysis.reports.compare import bill_text, change_text
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT
from hoptrace_analysis.reports.compare.comparison import Comparison
from hoptrace_analysis.reports.compare.cost_split import BILL_PARTS, PARTS
from hoptrace_cli.render.output.terminal import Column, Row, heading, print_text, table
from hoptrace_cli.render.summary.common import print_filter

_STYLES = {"worse": "red", "better": "green", "unpriced": "yellow"}
INTERVALS_LEGEND = (
    "Figures are means over the runs that an agent or handoff is in.\n"
    "With 95% confidence, all the intervals hold at once."
)
_MAX_AGENTS = 10
_MAX_MODEL_CHANGES = 3


def print_comparison(report: Comparison, totals: Row, is_full: bool) -> None:
    print_text(
        f"{report.before} ({plural(report.runs_before, 'run')}) → "
        f"{report.after} ({plural(report.runs_after, 'run')})",
        "bold",
    )
    print_text(report.summary)
    if report.cohorts.periods:
        print_bill(report.bill, is_full)
    is_notable = pl.col("verdict").is_in([*SIGNIFICANT, "unpriced"])
    # Show the agents' costs even if there are too few runs for a verdict on them.
    is_untested_cost = (pl.col("verdict") == "too few runs") & (pl.col("metric") == "cost_usd")
    is_shown = (
        is_notable | (pl.col("level") == "run") | (is_untested_cost & (pl.col("level") == "agent"))
    )
    shown = report.changes if is_full else report.changes.filter(is_shown)
    # Handoffs get their own table, because their names are long.
    for rows in shown.with_columns(is_handoff=pl.col("level") == "handoff").partition_by(
        "is_handoff"
    ):
        print_text("")
        print_change_table(rows.to_dicts())
    if hidden := report.changes.height - shown.height:
        print_text(
            f"… and {plural(hidden, 'figure')} with no clear change; use --full to show all", "dim"
        )
    shown_agents = shown.filter(level="agent", metric="cost_usd")["agent"]
    _print_cost_split(report.cost_split, set(shown_agents))
    if not report.cohorts.periods:
        print_bill(report.bill, is_full)
    print_text(f"\n{INTERVALS_LEGEND}", "dim")
    print_filter(totals.get("filter"))
    if totals["simulated_runs"]:
        holder = "The filter matches" if totals.get("filter") else "The store has"
        print_text(f"{holder} {plural(totals['simulated_runs'], 'simulated run')}.", "dim")
    if "unpriced" in shown["verdict"]:
        print_text("A cost with + excludes unpriced calls; see `hoptrace doctor`.", "yellow")


def print_change_table(rows: list[Row]) -> None:
    first_row_ids = {id(row) for row in _first_row_of_each_subject(rows)}

    def cohort_column(name: str, drop_order: int = 0) -> Column:
        def cell(row: Row) -> str:
            return change_text.format_value(row["metric"], row[name], row[f"unpriced_{name}"])

        return Column(name, cell, drop_order=drop_order)

    def style(row: Row) -> str:
        return _STYLES.get(row["verdict"], "dim")

    columns = [
        Column("", lambda r: r["subject"] if id(r) in first_row_ids else "", is_text=True),
        Column("", change_text.metric_name, is_text=True),
        cohort_column("before", 2),
        cohort_column("after", 2),
        Column(
            "change", lambda r: change_text.format_change(r["metric"], r["change"]), style=style
        ),
        Column("", change_text.format_relative, style=style, drop_order=3),
        Column("interval", change_text.format_interval, drop_order=1),
        Column(
            "runs", lambda r: f"{count(r['runs_before'])}/{count(r['runs_after'])}", drop_order=4
        ),
        Column("", lambda r: r["verdict"], True, style),
    ]
    table(columns, rows)


def _first_row_of_each_subject(rows: list[Row]) -> Iterable[Row]:
    return (
        row
        for previous, row in zip([{}, *rows], rows, strict=False)
        if (previous.get("level"), previous.get("subject")) != (row["level"], row["subject"])
    )


def print_bill(bill: pl.DataFrame, is_full: bool = False) -> None:
    """Print each agent's change in total cost, by cause."""
    total, *rows = bill.to_dicts()
    if not is_full and len(rows) > _MAX_AGENTS + 1:
        others = bill[1 + _MAX_AGENTS :].drop("agent", "models").sum().row(0, named=True)
        label = plural(len(rows) - _MAX_AGENTS, "other agent")
        rows = [*rows[:_MAX_AGENTS], others | {"agent": label, "models": []}]

    def cohort_column(name: str) -> Column:
        def cell(row: Row) -> str:
            return bill_text.total(row, name)

        return Column(name, cell, drop_order=1)

    totals = [cohort_column("before"), cohort_column("after")]
    _print_parts(
        "Change in total cost, by cause", BILL_PARTS, rows, total | {"agent": "total"}, totals
    )
    for row in rows:
        for change in row["models"][: None if is_full else _MAX_MODEL_CHANGES]:
            usd = signed_money(change["change_usd"])
            print_text(f"{row['agent']}: {usd} through {bill_text.model_change(change)}", "dim")


def _print_cost_split(split: pl.DataFrame, agents: set[str]) -> None:
    run_row, *agent_rows = split.drop_nulls("change_usd").to_dicts()
    rows = [row for row in agent_rows if row["agent"] in agents]
    if rows:
        _print_parts(
            "Change in cost per run, by cause", PARTS, rows, run_row | {"agent": "run"}, []
        )


def _print_parts(
    title: str, names: Iterable[str], rows: list[Row], total: Row, totals: list[Column]
) -> None:
    largest = max(abs(row[part]) for row in (total, *rows) for part in names)
    if money(largest) == money(0):
        return
    # Use one precision throughout, so that the parts are easy to add up and tiny ones are blank.
    decimals = max(2, 2 - math.floor(math.log10(largest)))
    parts = [part for part in names if any(round(row[part], decimals) for row in (total, *rows))]

    def dollar_column(title: str, name: str) -> Column:
        def cell(row: Row) -> str:
            usd = round(row[name], decimals)
            return f"{'+' if usd > 0 else '-'}${abs(usd):,.{decimals}f}" if usd else ""

        return Column(title, cell)

    heading(title)
    columns = [
        Column("", lambda r: r["agent"], is_text=True),
        *totals,
        dollar_column("change", "change_usd"),
        *(dollar_column(part.removesuffix("_usd"), part) for part in parts),
    ]
    table(columns, rows, total)
    if "unpriced_usd" in parts:
        print_text(
            "unpriced: calls that gained or lost a known price, not a real change.", "yellow"
        )
