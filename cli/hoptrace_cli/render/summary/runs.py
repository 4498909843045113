"""Prints the table of runs."""

import polars as pl

from hoptrace_analysis.formatting.humanize import (
    count,
    duration,
    truncate,
)
from hoptrace_cli.render.output.terminal import Column, Row, print_text, table
from hoptrace_cli.render.summary.common import (
    cost_cell,
    print_footer,
)

_STATUS_STYLES = {"ok": "green", "error": "red", "paused": "cyan", "incomplete": "yellow"}


def print_runs(frame: pl.DataFrame, totals: Row) -> None:
    ids = frame["run_id"]
    digits = next(n for n in (8, 12, 16, 32) if ids.str.head(n).n_unique() == ids.len())
    columns = [
        Column("run", lambda r: r["run_id"][:digits], is_text=True),
        Column("name", lambda r: truncate(r["name"], 60), is_text=True),
        Column(
            "started (UTC)", lambda r: f"{r['started_at']:%Y-%m-%d %H:%M:%S}", True, drop_order=1
        ),
        Column("status", lambda r: r["status"], True, lambda r: _STATUS_STYLES[r["status"]]),
        Column("duration", lambda r: duration(r["duration_s"])),
        Column("cost", cost_cell),
        Column("agents", lambda r: count(r["agent_count"]), drop_order=3),
        Column("calls", lambda r: count(r["model_calls"]), drop_order=2),
        Column("repaired", lambda r: "yes" if r["repairs"] else "", True, "yellow", 1),
    ]
    table(columns, frame.iter_rows(named=True))
    if frame.height < totals["runs"]:
        print_text(
            f"… and {totals['runs'] - frame.height:,} earlier; use --limit to show more", "dim"
        )
    print_footer(totals)
