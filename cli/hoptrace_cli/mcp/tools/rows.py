"""Makes a report's rows compact, and keeps the marks of figures that are partly unknown."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from hoptrace_analysis.formatting.humanize import count, money, plural
from hoptrace_analysis.reports.filters import Filter

Row = dict[str, Any]
_LEFT_OUT = {"input_tokens": "calls_without_input", "output_tokens": "calls_without_output"}


def compact(row: Row, names: Iterable[str] | None = None, unpriced: int = 0) -> Row:
    """Return the named columns that have a value. `unpriced` is for a row with no such count."""
    unpriced = row.get("unpriced_calls", unpriced)
    result: Row = {}
    for name in names or row:
        value = row[name]
        if name == "cost_usd" or (name.endswith("_usd") and value):
            result[name.removesuffix("_usd")] = money(value, unpriced)
        elif name in _LEFT_OUT:
            result[name] = count(value and round(value), row[_LEFT_OUT[name]])
        elif name.endswith("_tokens") and value is not None:
            result[name] = count(round(value))
        elif name.endswith("_usd") or (name == "unpriced_calls" and not value):
            continue
        elif isinstance(value, float):
            result[name] = round(value, 4)
        elif isinstance(value, datetime):
            result[name] = f"{value:%Y-%m-%dT%H:%M:%SZ}"
        elif value not in (None, [], {}):
            result[name] = value
    return result


def labelled(label: str, rows: Iterable[Row], unpriced: int = 0) -> list[Row]:
    return [{label: compact(row, unpriced=unpriced)} for row in rows]


def cost_notes(totals: Row) -> list[str]:
    """The caveats on the cost of some runs."""
    notes = []
    if unpriced := totals["unpriced_calls"]:
        notes.append(
            f"Unpriced, in whole or in part: {plural(unpriced, 'call')}. A cost with + is at least "
            "that much, and ? is unknown. The command `hoptrace doctor` says why."
        )
    if simulated := totals.get("simulated_runs"):
        notes.append(f"This includes {plural(simulated, 'simulated run')}.")
    return notes


def filter_fields(run_filter: Filter) -> dict[str, Any]:
    """The filter and its warnings. They quote the traces, so they are data and not notes."""
    warnings = [*run_filter.respellings, *run_filter.warnings]
    fields = {"where": str(run_filter), "warnings": warnings}
    return {name: value for name, value in fields.items() if value}
