"""Prints a run's critical path as a table with a timeline."""

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, plural, share, truncate
from hoptrace_cli.render.output.document import Document
from hoptrace_cli.render.output.terminal import Column, Row
from hoptrace_cli.render.summary.common import channel_label
from hoptrace_collector import Postmortem

_MAX_INTERVALS = 12
_TIMELINE_CELLS = 24
# Intervals shorter than this share of the run are summed into one line.
_MIN_SHARE = 0.01


def print_critical_path(document: Document, report: Postmortem) -> None:
    path, total_s = report.critical_path, report.duration_s
    if path.is_empty():
        return
    waiting = path.filter(pl.col("kind") == "wait")["seconds"].sum()
    waits = f", {duration(float(waiting))} of it waiting" if waiting else ""
    document.heading(f"Critical path: {duration(total_s)}{waits}")
    intervals = _merge_segments(path)
    shown = intervals.filter(pl.col("seconds") >= total_s * _MIN_SHARE)
    shown = (
        (shown if shown.height else intervals).top_k(_MAX_INTERVALS, by="seconds").sort("start_s")
    )

    def timeline(row: Row) -> str:
        first = min(round(row["start_s"] / total_s * _TIMELINE_CELLS), _TIMELINE_CELLS - 1)
        last = round((row["start_s"] + row["seconds"]) / total_s * _TIMELINE_CELLS)
        return " " * first + ("░" if row["kind"] == "wait" else "█") * max(last - first, 1)

    def style(row: Row) -> str:
        return "yellow" if row["kind"] == "wait" else "cyan"

    columns = [
        Column("at", lambda r: duration(r["start_s"])),
        Column("took", lambda r: duration(r["seconds"])),
        Column("share", lambda r: share(r["seconds"], total_s)),
        Column("", timeline, True, style, drop_order=1),
        Column("what", _describe_interval, is_text=True),
    ]
    document.table(columns, shown.iter_rows(named=True))
    if hidden := intervals.height - shown.height:
        seconds = max(total_s - float(shown["seconds"].sum()), 0)
        document.line(
            f"… and {plural(hidden, 'shorter step')}, {duration(seconds)} in total", "dim"
        )


def _merge_segments(path: pl.DataFrame) -> pl.DataFrame:
    """Merge consecutive segments of the same work or wait, and name each after its longest span."""
    interval_id = pl.struct("kind", "agent", "sender", "channel").rle_id().alias("interval")
    return path.group_by(interval_id, maintain_order=True).agg(
        pl.col("kind", "agent", "sender", "channel", "start_s").first(),
        pl.col("seconds").sum(),
        pl.col("name").get(pl.col("seconds").arg_max()),
        has_main_span=pl.col("seconds").max() > pl.col("seconds").sum() / 2,
    )


def _describe_interval(row: Row) -> str:
    if row["sender"] is not None:
        return f"wait: {row['sender']} → {row['agent']} ({channel_label(row['channel'])})"
    if row["kind"] == "wait":
        return f"wait: {row['agent']}"
    shows_span_name = row["has_main_span"] and not row["name"].endswith(row["agent"])
    return f"{row['agent']}: {truncate(row['name'], 50)}" if shows_span_name else str(row["agent"])
