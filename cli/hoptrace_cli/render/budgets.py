"""Prints the results of a budget check."""

import polars as pl

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural, truncate
from hoptrace_analysis.reports.budgets.result import format_amount
from hoptrace_cli.render.output.terminal import Column, Row, print_text, table

_STYLES = {"ok": "green", "breached": "red", "unknown": "yellow"}


def print_budgets(frame: pl.DataFrame) -> None:
    run_counts = frame.filter(budget="min_runs").to_dicts()
    rows = [row for row in frame.to_dicts() if (row["budget"], row["status"]) != ("min_runs", "ok")]
    where = Column("where", lambda r: truncate(r["where"] or "", 60), True)
    columns = [
        Column("status", lambda r: r["status"], True, lambda r: _STYLES[r["status"]]),
        *([where] if len(run_counts) > 1 else []),
        Column("agent", lambda r: r["agent"] or "", True),
        Column("budget", lambda r: r["budget"], True),
        Column("limit", lambda r: _format_amount(r, "limit")),
        Column("actual", lambda r: _format_amount(r, "actual")),
        Column("run", lambda r: (r["run_id"] or "")[:8], True, drop_order=1),
        Column("detail", lambda r: truncate(r["detail"] or "", 80), True, "dim", 2),
    ]
    if rows:
        table(columns, rows)
        print_text("")
    if explained := [row for row in rows if row["cause"]]:
        for row in explained:
            print_text(printable(f"{_name(row)}: {row['cause']}"))
        print_text("")
    status_counts = ((sum(row["status"] == status for row in rows), status) for status in _STYLES)
    outcome = ", ".join(f"{number} {status}" for number, status in status_counts if number)
    checked = "; ".join(plural(int(row["actual"]), "run") + _where(row) for row in run_counts)
    print_text(printable(f"{checked} checked{': ' if outcome else ''}{outcome}"))
    # The table may cut or drop its details, and these say how to fix a filter.
    for row in run_counts:
        if row["where"] and row["detail"]:
            print_text(printable(f"Where {row['where']}: {row['detail']}"), "yellow")


def _where(row: Row) -> str:
    return f" where {row['where']}" if row["where"] else ""


def _name(row: Row) -> str:
    owner = f"{row['agent']}'s " if row["agent"] else ""
    return f"{owner}{row['budget']}{_where(row)}"


def describe_result(row: Row) -> str:
    """Describe one budget's result in a line, for an assertion's message."""
    run = row["run_id"] and f"run {row['run_id'][:8]}"
    context = "; ".join(filter(None, (row["detail"], row["cause"], run)))
    figures = f"is {_format_amount(row, 'actual')}, with a limit of {_format_amount(row, 'limit')}"
    return f"{row['status']}: {_name(row)} {figures}{f' ({context})' if context else ''}"


def _format_amount(row: Row, name: str) -> str:
    unpriced_calls = row["unpriced_calls"] if name == "actual" else 0
    return format_amount(row["budget"], row[name], unpriced_calls)
