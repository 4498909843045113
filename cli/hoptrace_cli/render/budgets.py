"""The table of budgets."""

import polars as pl

from hoptrace_analysis.formatting.humanize import (
    UNKNOWN,
    count,
    duration,
    money,
    percent,
    plural,
    truncate,
)
from hoptrace_cli.render.tables import Column, Row, say, table

_STYLES = {"ok": "green", "breached": "red", "unknown": "yellow"}


def show(frame: pl.DataFrame) -> None:
    runs, *budgets = frame.to_dicts()
    rows = budgets if runs["status"] == "ok" else [runs, *budgets]
    columns = [
        Column("status", lambda r: r["status"], True, lambda r: _STYLES[r["status"]]),
        Column("agent", lambda r: r["agent"] or "", True),
        Column("budget", lambda r: r["budget"], True),
        Column("limit", lambda r: _amount(r, "limit")),
        Column("actual", lambda r: _amount(r, "actual")),
        Column("run", lambda r: (r["run_id"] or "")[:8], True, expendable=1),
        Column("detail", lambda r: truncate(r["detail"] or "", 80), True, "dim", 2),
    ]
    if rows:
        table(columns, rows)
        say("")
    tallies = ((sum(row["status"] == status for row in rows), status) for status in _STYLES)
    outcome = ", ".join(f"{number} {status}" for number, status in tallies if number)
    say(f"{plural(int(runs['actual']), 'run')} checked{': ' if outcome else ''}{outcome}")


def sentence(row: Row) -> str:
    whose = f"{row['agent']}'s " if row["agent"] else ""
    about = "; ".join(filter(None, (row["detail"], row["run_id"] and f"run {row['run_id'][:8]}")))
    figures = f"is {_amount(row, 'actual')}, and its limit {_amount(row, 'limit')}"
    return f"{row['status']}: {whose}{row['budget']} {figures}{f' ({about})' if about else ''}"


def _amount(row: Row, name: str) -> str:
    amount, budget = row[name], row["budget"]
    if amount is None:
        return UNKNOWN
    if budget.endswith("_usd"):
        return money(amount, row["unpriced_calls"] if name == "actual" else 0)
    if budget.endswith("_s"):
        return duration(amount)
    return percent(amount) if budget == "error_rate" else count(int(amount))
