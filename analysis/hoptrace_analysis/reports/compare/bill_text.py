"""Says in words why the total cost changed, from the rows of `cost_split.bill`."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from hoptrace_analysis.formatting.humanize import money, plural, signed_money, truncate
from hoptrace_analysis.reports.compare.cost_split import BILL_PARTS

_Row = Mapping[str, Any]
# Each part's name when it raised the cost, and when it lowered it.
_CAUSES = {
    "runs_usd": ("more runs", "fewer runs"),
    "calls_usd": ("more calls", "fewer calls"),
    "prompts_usd": ("longer prompts", "shorter prompts"),
    "outputs_usd": ("longer answers", "shorter answers"),
    "cache_usd": ("worse caching", "better caching"),
    "price_usd": ("a higher price", "a lower price"),
    "tools_usd": ("more spent on tools", "less spent on tools"),
    "other_usd": (
        "more spent on calls not priced by tokens",
        "less spent on calls not priced by tokens",
    ),
}
# A cause is named if it accounts for this share of all that moved the cost in the same direction.
_MIN_CAUSE_SHARE = 0.2
_MAX_CAUSES = 3
_MAX_MODEL_LENGTH = 80
_NOISE_USD = 1e-9
# Calls that gained or lost a known price are no real change.
_REAL_CHANGE = (pl.col("change_usd") - pl.col("unpriced_usd")).round(12)


def movers(bill: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the agents whose cost changed, with that change as `moved_usd`, the largest first."""
    moved = pl.col("moved_usd").abs()
    agents = bill.filter(pl.col("agent").is_not_null()).with_columns(moved_usd=_REAL_CHANGE)
    return agents.filter(moved >= _NOISE_USD).sort(-moved, "agent").to_dicts()


def part_name(row: _Row, part: str) -> str:
    """Name a part by what happened, as in "longer prompts", or neutrally if it is zero."""
    if part == "model_usd" and row["models"]:
        first, *rest = row["models"]
        return model_change(first) + (f" (and {plural(len(rest), 'other')})" if rest else "")
    if part not in _CAUSES or abs(row[part]) < _NOISE_USD:
        return BILL_PARTS[part]
    return _CAUSES[part][row[part] < 0]


def model_change(change: _Row) -> str:
    before, after = (truncate(change[name], _MAX_MODEL_LENGTH) for name in ("before", "after"))
    return f"a move from {before} to {after}"


def causes(mover: _Row) -> str:
    """Name the main causes of a mover's change, as in "more runs and longer prompts"."""
    sign = 1 if mover["moved_usd"] > 0 else -1
    pushes = {part: max(sign * mover[part], 0) for part in BILL_PARTS if part != "unpriced_usd"}
    first, *rest = sorted(pushes, key=lambda part: -pushes[part])[:_MAX_CAUSES]
    main = [part for part in rest if pushes[part] >= _MIN_CAUSE_SHARE * sum(pushes.values())]
    *others, last = (part_name(mover, part) for part in (first, *main))
    return f"{', '.join(others)} and {last}" if others else last


def amount(mover: _Row) -> str:
    is_partial = mover["unpriced_before"] or mover["unpriced_after"]
    return signed_money(mover["moved_usd"]) + (" in priced calls" if is_partial else "")


def total(row: _Row, cohort: str) -> str:
    """Format the total cost `before` or `after`. It is unknown if only unpriced calls were made."""
    unpriced = row[f"unpriced_{cohort}"]
    return money(row[f"{cohort}_usd"] or (None if unpriced else 0), unpriced)


def flatten(bill: pl.DataFrame) -> pl.DataFrame:
    """Return the bill with its `models` as text, for a CSV."""
    texts = [
        "; ".join(f"{each['before']} → {each['after']}" for each in models) or None
        for models in bill["models"].to_list()
    ]
    return bill.with_columns(models=pl.Series(texts, dtype=pl.String))


def summarise(bill: pl.DataFrame) -> str:
    row = bill.row(0, named=True)
    before, after, change = total(row, "before"), total(row, "after"), row["change_usd"]
    if row["unpriced_before"] or row["unpriced_after"]:
        text = f"The change in the total cost is not fully known: {before}, then {after}."
    elif abs(change) < _NOISE_USD:
        text = f"The total cost stayed at {after}."
    else:
        direction = "rose" if change > 0 else "fell"
        text = f"The total cost {direction} {money(abs(change))}, from {before} to {after}."
    for mover in movers(bill)[:1]:
        text += f" {mover['agent']} moved most: {amount(mover)}, through {causes(mover)}."
    return text
