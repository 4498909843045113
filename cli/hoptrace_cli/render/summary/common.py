"""The columns, total row and footer that several tables share."""

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import count, duration, money, plural, share
from hoptrace_analysis.reports.filters import Filter
from hoptrace_cli.render.output.terminal import Column, Row, bar, print_text

TablePrinter = Callable[[Sequence[Column], Iterable[Row], Row | None], None]
WHOLE_RUNS = "The figures for runs include their other agents."


def cost_cell(row: Row) -> str:
    return money(row["cost_usd"], row["unpriced_calls"])


def nonzero_cell(name: str) -> Callable[[Row], str]:
    return lambda row: count(row[name]) if row[name] else ""


def cost_columns(totals: Row) -> list[Column]:
    total_usd = totals["cost_usd"]
    return [
        Column("cost", cost_cell),
        Column("share", lambda r: share(r["cost_usd"], total_usd)),
        Column(
            "", lambda r: "" if "total" in r else bar(r["cost_usd"], total_usd), True, "cyan", 5
        ),
    ]


def critical_path_columns(totals: Row) -> list[Column]:
    return [
        Column("critical", lambda r: duration(r["critical_s"])),
        Column("share", lambda r: share(r["critical_s"], totals["duration_s"])),
    ]


def print_with_total(
    columns: list[Column],
    frame: pl.DataFrame,
    totals: Row,
    label: str,
    limit: int | None,
    print_table: TablePrinter,
) -> None:
    """Print up to `limit` rows, then the total of all rows, titled in the `label` column."""
    sums = {c.name: c.sum() if c.count() else None for c in frame if c.dtype.is_numeric()}
    exact_totals = {name: totals[name] for name in ("cost_usd", "unpriced_calls")}
    if (run_filter := totals.get("filter")) and run_filter.agents:
        exact_totals = {}  # The rows are only a part of these runs.
    shown = frame.head(limit or frame.height)
    name = "total" if shown.height == frame.height else f"total of {frame.height:,}"
    total = dict.fromkeys(frame.columns, "") | sums | exact_totals | {label: name, "total": True}
    print_table(columns, shown.iter_rows(named=True), total if frame.height > 1 else None)


def channel_label(name: str) -> str:
    """Mark the `order` channel with `?`, because its handoffs are inferred."""
    return "order?" if name == "order" else name


def print_footer(totals: Row, legend: str | None = None, has_cost: bool = True) -> None:
    """Print the line under a table that says which runs it covers, and the legend."""
    run_count = plural(totals["runs"], "run")
    if totals["failed_runs"]:
        run_count += f" ({totals['failed_runs']:,} failed)"
    if totals["simulated_runs"]:
        run_count += f", {totals['simulated_runs']:,} simulated"
    if has_cost:
        print_text(
            f"\n{run_count} · {cost_cell(totals)} · {duration(totals['duration_s'])} in total"
        )
        _warn_unpriced(totals["unpriced_calls"])
    else:
        print_text(f"\n{run_count}")
    print_filter(totals.get("filter"))
    if legend:
        print_text(legend, "dim")


def print_filter(run_filter: Filter | None, of_agents: str = WHOLE_RUNS) -> None:
    """Name the report's filter, if it has one. `of_agents` says what `agent=` means here."""
    if run_filter:
        meaning = f" {of_agents}" if run_filter.agents else ""
        print_text(printable(f"Only runs where {run_filter}.{meaning}"), "cyan")


def _warn_unpriced(unpriced: int) -> None:
    if unpriced:
        print_text(
            f"Unpriced, in whole or in part: {plural(unpriced, 'call')}. A figure with + is at "
            "least that much, and ? is unknown; see `hoptrace doctor`.",
            "yellow",
        )
