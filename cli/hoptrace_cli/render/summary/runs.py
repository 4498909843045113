"""Prints the table of runs."""

import polars as pl

from hoptrace_analysis.formatting.humanize import (
    count,
    duration,
    plural,
    truncate,
)
from hoptrace_cli.render.output.terminal import Column, Row, print_text, table
from hoptrace_cli.render.summary.common import (
    cost_cell,
    print_footer,
)

_STATUS_STYLES = {
    "ok": "green",
    "error": "red",
    "paused": "cyan",
    "stopped": "magenta",
    "incomplete": "yellow",
}


def print_runs(frame: pl.DataFrame, totals: Row) -> None:
    _print_table(frame, totals["runs"], "run")
    print_footer(totals)


def print_other_traces(frame: pl.DataFrame, total: int) -> None:
    if frame.height:
        _print_table(frame, total, "trace")
        print_text("")
    print_text(f"{plural(total, 'trace')} with no agent, model call, tool or message")


def _print_table(frame: pl.DataFrame, total: int, noun: str) -> None:
    ids = frame["run_id"]
    digits = next(n for n in (8, 12, 16, 32) if ids.str.head(n).n_unique() == ids.len())
    columns = [
        Column(noun, lambda r: r["run_id"][:digits], is_text=True),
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
    if frame.height < total:
        print_text(f"… and {total - frame.height:,} earlier; use --limit to show more", "dim")
