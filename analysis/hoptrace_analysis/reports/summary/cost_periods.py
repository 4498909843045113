"""Grouped cost beside that of the previous period, and over time."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta, tzinfo
from typing import Any

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import Period, TimeBuckets
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary import cost
from hoptrace_analysis.reports.summary.cost_groupings import Groupings, resolve_groupings
from hoptrace_analysis.reports.time_zones import to_local, to_ns

PREVIOUS_COLUMNS = ("previous_cost_usd", "previous_unpriced_calls", "change_usd", "change_share")
ALL_FIGURES = (*cost.FIGURE_COLUMNS, *PREVIOUS_COLUMNS)
_COST = ("cost_usd", "unpriced_calls")
_COST_AND_CALLS = (*_COST, "model_calls", "tool_calls")


@dataclass(frozen=True, slots=True)
class Breakdown:
    """A row for each group, and their total. Both have `PREVIOUS_COLUMNS` if `previous` is set."""

    groupings: Groupings
    rows: pl.DataFrame
    total: dict[str, Any]
    previous: Period | None = None
    # False if the store's first run is later than the start of the previous period.
    is_previous_complete: bool = False

    def sorted_by(self, column: str) -> "Breakdown":
        """Sort by a figure, highest first. A time column leaves the rows in their order."""
        if column in self.groupings.columns:
            return self
        rows = self.rows.sort(column, descending=True, nulls_last=True, maintain_order=True)
        return replace(self, rows=rows)


def breakdown(query: Query, scope: Scope, by: str | Iterable[str], zone: tzinfo) -> Breakdown:
    """The cost report with its total."""
    return _breakdown(query, scope, resolve_groupings(query, by, cost.FIGURE_COLUMNS), zone)


def _breakdown(query: Query, scope: Scope, groupings: Groupings, zone: tzinfo) -> Breakdown:
    rows = cost.grouped_cost(query, scope, groupings, zone)
    return Breakdown(groupings, rows, cost.total(query, scope).row(0, named=True))


def with_previous_period(
    query: Query, scope: Scope, by: str | Iterable[str], zone: tzinfo
) -> Breakdown:
    """The cost report, with each group's cost in the previous period and the change."""
    bounds = scope.parameters
    period = Period(bounds.get("since"), bounds.get("until"), time.time_ns(), zone=zone)
    if "run" in bounds:
        raise HoptraceError("one run has no previous period; select runs by time instead")
    if period.previous is None:
        raise HoptraceError(
            "the previous period needs a time range that has begun; give since, such as 7d"
        )
    current = _breakdown(query, scope, resolve_groupings(query, by, ALL_FIGURES), zone)
    first_ns = query("select min(run_start_ns) from internal.runs", {}).item()
    return add_previous(query, scope, period, current, first_ns)


def over_time(
    query: Query, scope: Scope, groupings: Groupings, zone: tzinfo, buckets: TimeBuckets
) -> tuple[Breakdown, pl.DataFrame]:
    """Return each group's cost and calls, and the same for each time bucket, from one scan.

    The second result has the bucket's index in its first column.
    """
    keys = groupings.keys(cost.call_time_sql(query, scope, groupings, zone))
    step = "_" * max(map(len, keys)) + "step"  # No tag has this name.
    steps = cost.query_costs(query, scope, groupings, {step: buckets.sql} | keys, _COST_AND_CALLS)
    rows = cost.sort_groups(_add_up(steps, list(keys)), groupings)
    total = _total(query, scope, groupings, rows, _COST_AND_CALLS)
    return Breakdown(groupings, rows, total), steps


def has_runs(query: Query, scope: Scope) -> bool:
    sql = f"select 1 from internal.runs where {scope.of_runs} limit 1"
    return not query(sql, scope.parameters).is_empty()


def _add_up(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add up the cost and calls of rows with the same keys, or of all rows if there are none."""
    figures = [name for name in _COST_AND_CALLS if name in rows.columns]
    known_usd = pl.col("cost_usd").sum().round(12)
    is_known = (known_usd != 0) | (pl.col("unpriced_calls").sum() == 0)
    sums = pl.when(is_known).then(known_usd), pl.col(figures[1:]).sum()
    if not keys:
        return rows.select(sums)
    summed = _numbered(rows, keys).group_by(_numbers(keys)).agg(sums)
    summed.columns = [*keys, *figures]
    return summed


def add_previous(
    query: Query, scope: Scope, period: Period, current: Breakdown, first_run_ns: int | None
) -> Breakdown:
    """Put the previous period beside a breakdown of `period`, whose runs `scope` selects."""
    if (previous := period.previous) is None:
        return current
    groupings, names = current.groupings, list(current.groupings.columns)
    earlier_scope = previous.scope.filtered(scope.filter)
    local_time = cost.call_time_sql(query, earlier_scope, groupings, period.zone)
    keys = groupings.keys(_moved_forward(local_time, groupings, previous, period))
    earlier = cost.query_costs(query, earlier_scope, groupings, keys, _COST)
    earlier_total = _total(query, earlier_scope, groupings, earlier, _COST)
    is_complete = first_run_ns is not None and first_run_ns <= (previous.since_ns or 0)

    figures = current.rows.columns[len(names) :]
    earlier = _numbered(earlier, names).rename({name: f"previous_{name}" for name in _COST})
    rows = _numbered(current.rows, names).join(
        earlier, _numbers(names), "full", nulls_equal=True, coalesce=True
    )
    # A group that has no calls in one of the periods cost nothing then.
    rows = rows.with_columns(
        pl.when(pl.col(witness).is_null()).then(0).otherwise(pl.col(name)).alias(name)
        for witness, side in (
            ("unpriced_calls", figures),
            ("previous_unpriced_calls", PREVIOUS_COLUMNS[:2]),
        )
        for name in side
    ).with_columns(_changes(is_complete))
    rows.columns = [*names, *figures, *PREVIOUS_COLUMNS]
    both_totals = current.total | {f"previous_{name}": earlier_total[name] for name in _COST}
    total = pl.DataFrame([both_totals]).cast(
        dict.fromkeys(("cost_usd", "previous_cost_usd"), pl.Float64)
    )
    return Breakdown(
        groupings,
        cost.sort_groups(rows, groupings, "previous_cost_usd"),
        total.with_columns(_changes(is_complete)).row(0, named=True),
        previous,
        is_complete,
    )


def _changes(is_previous_complete: bool) -> list[pl.Expr]:
    """The change is unknown if either cost is partial: the missing part could reverse it."""
    before = pl.col("previous_cost_usd")
    is_exact = pl.col("unpriced_calls") + pl.col("previous_unpriced_calls") == 0
    change = pl.when(is_exact).then((pl.col("cost_usd") - before).round(12))
    share = pl.when((before > 0) & pl.lit(is_previous_complete)).then((change / before).round(12))
    return [change.alias("change_usd"), share.alias("change_share")]


def _moved_forward(local_time: str, groupings: Groupings, previous: Period, period: Period) -> str:
    """SQL for the time that is as far into `period` as a call was into `previous`.

    It is null for the days by which the previous month was longer.
    """
    if period.months and groupings.time_columns == ["month"]:
        return f"{local_time} + to_months({period.months})"
    zone = period.zone
    shift = to_local(period.since_ns or 0, zone) - to_local(previous.since_ns or 0, zone)
    moved = f"{local_time} + to_microseconds({shift // timedelta(microseconds=1)})"
    if not period.months or period.until_ns is None:
        return moved
    end_ns = to_ns(to_local(period.until_ns, zone) - shift, zone)
    return f"if(c.run_start_ns < {end_ns}, {moved}, null)"


def _total(
    query: Query, scope: Scope, groupings: Groupings, rows: pl.DataFrame, figures: Sequence[str]
) -> dict[str, Any]:
    """Handoffs that share a call each count it, so their rows do not give the total."""
    total = cost.total(query, scope, figures) if groupings.has_handoffs else _add_up(rows, [])
    return total.row(0, named=True)


def _numbers(keys: list[str]) -> list[str]:
    return [str(n) for n in range(len(keys))]


def _numbered(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The figures with numbered keys, because Polars reads a name such as `*` as a pattern."""
    figures = [name for name in rows.columns if name in cost.FIGURE_COLUMNS]
    numbered = {str(n): rows.get_column(name) for n, name in enumerate(keys)}
    return pl.DataFrame(numbered | {name: rows.get_column(name) for name in figures})
