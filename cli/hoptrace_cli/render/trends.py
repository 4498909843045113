"""Prints the trends report."""

import polars as pl

from hoptrace_analysis.formatting.humanize import count, percent
from hoptrace_analysis.reports.compare import bill_text
from hoptrace_analysis.reports.compare.trends import Trends
from hoptrace_analysis.reports.totals import failing_pairs
from hoptrace_cli.render.compare import INTERVALS_LEGEND, print_bill, print_change_table
from hoptrace_cli.render.output.terminal import Column, Row, heading, print_text, table
from hoptrace_cli.render.summary.common import print_footer
from hoptrace_cli.render.summary.scores import NO_SCORES, print_score_table

_MAX_ROWS = 10


def print_trends(report: Trends, totals: Row) -> None:
    if report.bill.height:
        print_text(f"{report.bill_before} → {report.bill_after}", "bold")
        print_text(bill_text.summarise(report.bill))
        print_bill(report.bill)
        print_text("")
    if report.after is None:
        print_text("There are too few runs to show a change in any agent.")
    else:
        print_text("Agents: the later half of each one's runs, compared with the earlier", "bold")
        if report.changes.height:
            print_change_table(report.changes.to_dicts())
            print_text(INTERVALS_LEGEND, "dim")
        else:
            print_text(
                "These runs show no clear change in any agent's cost, time, errors or scores."
            )
    if report.unpriced_agents:
        names = ", ".join(report.unpriced_agents)
        print_text(f"Unpriced calls hide any change in the cost of {names}.", "yellow")

    heading("Scores, most often low first")
    if report.scores.height:
        print_score_table(report.scores.head(_MAX_ROWS))
        _print_hidden_count(report.scores)
    else:
        print_text(f"{NO_SCORES[0].upper()}{NO_SCORES[1:]}.")

    heading("Handoffs that fail most often")
    if report.handoffs.height:
        pairs = failing_pairs(report.handoffs)
        _print_failing_handoffs(pairs.head(_MAX_ROWS))
        _print_hidden_count(pairs)
    else:
        print_text("None failed.")
    print_footer(totals, has_cost=False)


def _print_hidden_count(frame: pl.DataFrame) -> None:
    if frame.height > _MAX_ROWS:
        print_text(f"… and {frame.height - _MAX_ROWS:,} more; use --format csv to list all", "dim")


def _print_failing_handoffs(frame: pl.DataFrame) -> None:
    columns = [
        Column("handoff", lambda r: f"{r['sender']} → {r['receiver']}", is_text=True),
        Column("count", lambda r: count(r["pair_count"])),
        Column("errors", lambda r: count(r["pair_errors"]), style="red"),
        Column("rate", lambda r: percent(r["pair_errors"] / r["pair_count"])),
    ]
    table(columns, frame.iter_rows(named=True))


def trends_as_frame(report: Trends) -> pl.DataFrame:
    """Stack the report's tables for CSV output, with a `section` column."""
    names = ("changes", "scores", "handoffs")
    parts: list[pl.DataFrame] = [
        getattr(report, name).select(pl.lit(name).alias("section"), pl.all()) for name in names
    ]
    # `changes` has a column named `low` too, with a different meaning.
    parts[1] = parts[1].rename({"low": "low_scores"})
    parts.append(bill_text.flatten(report.bill).select(pl.lit("bill").alias("section"), pl.all()))
    return pl.concat(parts, how="diagonal_relaxed")
