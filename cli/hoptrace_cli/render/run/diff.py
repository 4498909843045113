"""Prints the differences between two runs."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, money, plural, truncate
from hoptrace_cli.render.output.document import Document
from hoptrace_cli.render.output.terminal import Column, Row
from hoptrace_collector import Difference

_MAX_CHANGES = 15


def _text_column(name: str) -> Column:
    return Column(name, lambda row: truncate(row[name], 50), is_text=True)


def _format_change(
    a: float | None, b: float | None, formatter: Callable[[float | None], str]
) -> str:
    if a is None or b is None:
        return "?"
    return "" if abs(b - a) < 1e-12 else ("+" if b > a else "-") + formatter(abs(b - a))


def print_difference(document: Document, report: Difference, is_full: bool) -> None:
    for run_label, run in (("a", report.a), ("b", report.b)):
        cost = money(run["cost_usd"], run["unpriced_calls"])
        document.line(
            f"{run_label}: {run['run_id'][:12]} · {run['name']} · {run['status']} · "
            f"{duration(run['duration_s'])} · {cost}"
        )
    if (first := report.first_difference) is None:
        document.heading("The runs have the same steps, with the same content")
    else:
        document.heading(
            f"First difference: {first['agent']}'s {first['step']} ({first['change']})"
        )
        for run_label in "ab":
            if span_id := first[f"span_id_{run_label}"]:
                text = first[run_label] or "(nothing)"
                document.line(f"{run_label} [{span_id[:8]}]: {text}", indent=1)
    changed = report.steps.filter(pl.col("change") != "same")
    if changed.height > 1:
        document.heading(f"{plural(changed.height, 'step')} of {report.steps.height:,} differ")
        columns = [_text_column(name) for name in ("agent", "step", "change")]
        document.table(
            columns, changed.head(changed.height if is_full else _MAX_CHANGES).iter_rows(named=True)
        )

    def metric_columns(
        title: str, name: str, formatter: Callable[[float | None], str]
    ) -> list[Column]:
        return [
            Column(f"{title} a", lambda r: formatter(r[f"{name}_a"])),
            Column(f"{title} b", lambda r: formatter(r[f"{name}_b"])),
            Column("change", lambda r: _format_change(r[f"{name}_a"], r[f"{name}_b"], formatter)),
        ]

    document.heading("Cost, and time on the critical path")
    total: Row = {"agent": "whole run"}
    for run_label, run in (("a", report.a), ("b", report.b)):
        total |= {
            f"cost_usd_{run_label}": run["cost_usd"],
            f"critical_s_{run_label}": run["duration_s"],
        }
    figures = [
        *metric_columns("cost", "cost_usd", money),
        *metric_columns("time", "critical_s", duration),
    ]
    document.table(
        [_text_column("agent"), *figures],
        report.agents.iter_rows(named=True),
        total,
    )
