"""Prints problems: for each, its cause and then its figures."""

import polars as pl

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.formatting.humanize import money, plural, share
from hoptrace_cli.render.output.document import TerminalDocument
from hoptrace_cli.render.output.terminal import Row
from hoptrace_cli.render.summary.common import print_footer

NO_PROBLEMS = (
    "the checks found no error, waste, bad payload or unsourced claim in these runs; "
    "they cannot show that the answers are right"
)
_LEGEND = "Most harmful first. Times are in UTC. Open an example with `hoptrace postmortem RUN`."


def print_problems(frame: pl.DataFrame, totals: Row, limit: int) -> None:
    """A title is too long for a table's cell, so each problem gets a few lines."""
    document = TerminalDocument()
    for rank, row in enumerate(frame.head(limit).iter_rows(named=True), 1):
        if rank > 1:
            document.line("")
        heading = f"{rank}. {KINDS[row['kind']].title} in {row['agent']}: {row['title']}"
        document.line(heading, "bold red" if row["failed_runs"] else "bold")
        document.line(_figures(row), indent=1)
        document.line(_history(row), "dim", indent=1)
    if frame.height > limit:
        document.line("")
        document.line(f"and {frame.height - limit:,} more; use --limit to see them")
    print_footer(totals, _LEGEND, has_cost=False)


def _figures(row: Row) -> str:
    usd, unpriced = row["wasted_usd"], row["unpriced_calls"]
    parts = (
        f"{plural(row['runs'], 'run')} ({share(row['share'], 1)})",
        row["failed_runs"] and f"{row['failed_runs']:,} failed",
        (usd or unpriced)
        and f"{money(usd, unpriced)} wasted" + " (an estimate)" * row["is_estimate"],
        row["state"],
        row["trend"] != "steady" and row["trend"],
    )
    return " · ".join(filter(None, parts))


def _history(row: Row) -> str:
    version = f" in version {row['first_version']}" if row["first_version"] else ""
    first, last = (f"{row[name]:%Y-%m-%d %H:%M}" for name in ("first_seen", "last_seen"))
    return (
        f"first {first}{version} · last {last} · run {row['run_id'][:8]} · id {row['problem_id']}"
    )
