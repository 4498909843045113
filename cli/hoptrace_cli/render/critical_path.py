"""A run's critical path, as a table."""

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, plural, share, truncate
from hoptrace_cli.render import reports
from hoptrace_cli.render.pages import Page
from hoptrace_cli.render.tables import Column, Row
from hoptrace_collector import Postmortem

_MAX_STRETCHES = 12
_TIMELINE_CELLS = 24
# Stretches below this share of the run are summed in one line.
_NOTABLE = 0.01


def show(page: Page, report: Postmortem) -> None:
    path, whole = report.critical_path, report.duration_s
    if path.is_empty():
        return
    waiting = path.filter(pl.col("kind") == "wait")["seconds"].sum()
    waits = f", {duration(float(waiting))} of it waiting" if waiting else ""
    page.heading(f"Critical path: {duration(whole)}{waits}")
    stretches = _stretches(path)
    shown = stretches.filter(pl.col("seconds") >= whole * _NOTABLE)
    shown = (
        (shown if shown.height else stretches).top_k(_MAX_STRETCHES, by="seconds").sort("start_s")
    )

    def timeline(row: Row) -> str:
        first = min(round(row["start_s"] / whole * _TIMELINE_CELLS), _TIMELINE_CELLS - 1)
        last = round((row["start_s"] + row["seconds"]) / whole * _TIMELINE_CELLS)
        return " " * first + ("░" if row["kind"] == "wait" else "█") * max(last - first, 1)

    def style(row: Row) -> str:
        return "yellow" if row["kind"] == "wait" else "cyan"

    columns = [
        Column("at", lambda r: duration(r["start_s"])),
        Column("took", lambda r: duration(r["seconds"])),
        Column("share", lambda r: share(r["seconds"], whole)),
        Column("", timeline, True, style, expendable=1),
        Column("what", _what, is_text=True),
    ]
    page.table(columns, shown.iter_rows(named=True))
    if rest := stretches.height - shown.height:
        seconds = max(whole - float(shown["seconds"].sum()), 0)
        page.line(f"… and {plural(rest, 'shorter step')}, {duration(seconds)} in all", "dim")


def _stretches(path: pl.DataFrame) -> pl.DataFrame:
    """An agent's unbroken work is one line, named for the span that took the most of it."""
    same = pl.struct("kind", "agent", "sender", "channel").rle_id().alias("stretch")
    return path.group_by(same, maintain_order=True).agg(
        pl.col("kind", "agent", "sender", "channel", "start_s").first(),
        pl.col("seconds").sum(),
        pl.col("name").get(pl.col("seconds").arg_max()),
        is_mostly=pl.col("seconds").max() > pl.col("seconds").sum() / 2,
    )


def _what(row: Row) -> str:
    if row["sender"] is not None:
        return f"wait: {row['sender']} → {row['agent']} ({reports.channel(row['channel'])})"
    if row["kind"] == "wait":
        return f"wait: {row['agent']}"
    is_telling = row["is_mostly"] and not row["name"].endswith(row["agent"])
    return f"{row['agent']}: {truncate(row['name'], 50)}" if is_telling else str(row["agent"])
