"""Formats a comparison's values, changes and intervals for people to read."""

from typing import Any

from hoptrace_analysis.findings.scores import format_score
from hoptrace_analysis.formatting.humanize import UNKNOWN, duration, money, percent, signed_money

_TIME_NAMES = {"run": "duration", "agent": "self time", "handoff": "wait"}


def metric_name(row: dict[str, Any]) -> str:
    """Return the display name of the metric in a row of `Comparison.changes`."""
    names = {"cost_usd": "cost", "time_s": _TIME_NAMES[row["level"]], "error_rate": "error rate"}
    return names.get(row["metric"]) or f"{row['score']} score"


def format_value(metric: str, amount: float | None, unpriced: int = 0) -> str:
    if amount is None:
        return UNKNOWN
    if metric == "cost_usd":
        return money(amount, unpriced)
    if metric == "time_s":
        return duration(amount)
    return percent(amount) if metric == "error_rate" else format_score(amount, ".3g")


def format_change(metric: str, amount: float | None) -> str:
    if not amount:
        return UNKNOWN if amount is None else "0"
    if metric == "cost_usd":
        return "0" if money(amount) == money(0) else signed_money(amount)
    if abs(amount) < 1e-9:  # A rounding error.
        return "0"
    magnitude = (
        f"{abs(amount) * 100:.1f} pt"
        if metric == "error_rate"
        else format_value(metric, abs(amount))
    )
    if metric == "time_s" and magnitude.startswith("<"):  # "+<0.1 ms" would be unreadable.
        if abs(amount) <= 5e-7:
            return "0"
        magnitude = f"{abs(amount) * 1000:.3f} ms"
    return f"{'+' if amount > 0 else '-'}{magnitude}"


def format_relative(row: dict[str, Any]) -> str:
    """Format a relative change in cost or time. For rates and scores it would mislead."""
    if abs(row["relative"] or 0) < 0.0005 or row["metric"] not in ("cost_usd", "time_s"):
        return ""
    return f"{row['relative']:+,.{0 if abs(row['relative']) >= 0.0995 else 1}%}"


def format_interval(row: dict[str, Any]) -> str:
    if row["low"] is None and row["high"] is None:
        return UNKNOWN
    return (
        f"{format_change(row['metric'], row['low'])} to {format_change(row['metric'], row['high'])}"
    )
