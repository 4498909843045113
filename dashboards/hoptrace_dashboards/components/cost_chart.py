"""The Cost page's chart: the most expensive groups over time, with the rest in one band."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl

from hoptrace_analysis.formatting.humanize import money, plural, truncate
from hoptrace_analysis.reports.periods import TimeBuckets
from hoptrace_analysis.reports.summary.cost_groupings import TIME_UNITS, group_label
from hoptrace_analysis.reports.summary.cost_periods import Breakdown
from hoptrace_analysis.reports.time_zones import to_ns
from hoptrace_dashboards.components import charts
from hoptrace_dashboards.components.layout import card, placeholder
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.palette import DISTINCT, OTHERS
from hoptrace_dashboards.state.page_context import PageContext

_MAX_BARS = 120
_MAX_LABEL_LENGTH = 80


def cost_chart(
    context: PageContext, breakdown: Breakdown, steps: pl.DataFrame
) -> tuple[PageContext, Node]:
    """Return the context with the colours that the chart gave its agents, and the chart's card."""
    groupings = {
        column: name
        for column, name in breakdown.groupings.columns.items()
        if name not in TIME_UNITS
    }
    buckets, bucket_indices = _buckets(context, breakdown, steps)
    group = pl.DataFrame({str(n): steps.get_column(name) for n, name in enumerate(groupings)})
    spend = steps.select("cost_usd", "unpriced_calls").with_columns(
        step=bucket_indices, group=group.to_struct() if groupings else pl.lit(0)
    )
    ranked = (
        spend.group_by("group")
        .agg(pl.col("cost_usd").sum())
        .filter(pl.col("cost_usd") > 0)
        .sort("cost_usd", "group", descending=[True, False])["group"]
    )
    top = ranked.head(len(DISTINCT) - (len(ranked) > len(DISTINCT)))
    keys = [list(key.values()) if groupings else [] for key in top]
    colours: Sequence[str] = DISTINCT
    if list(groupings.values()) == ["agent"]:
        context = context.with_distinct_colours(key[0] for key in keys)
        colours = [context.palette[key[0]] for key in keys]
    ranks = top.to_frame().with_row_index("rank")
    sums = spend.join(ranks, "group", "left").group_by("rank", "step").agg(pl.sum("cost_usd"))

    def series(label: str, colour: str, rank: int | None) -> charts.Series:
        rows = sums.filter(pl.col("rank").eq_missing(rank)).select("step", "cost_usd")
        return charts.Series(label, colour, {step: usd or None for step, usd in rows.iter_rows()})

    stacked = [series(_label(groupings, key), colours[n], n) for n, key in enumerate(keys)]
    if rest := len(ranked) - len(top):
        stacked.append(series(plural(rest, "other"), OTHERS, None))
    unpriced = spend.group_by("step").agg(pl.sum("unpriced_calls")).iter_rows()
    notes = {step: f"Excludes {plural(n, 'unpriced call')}" for step, n in unpriced if n}
    chart = charts.Chart(
        stacked,
        money,
        lambda since, until: context.address.link_to("runs", since=since, until=until, sort="cost"),
        notes,
        frozenset(notes),
        buckets=buckets,
    )
    if not stacked:
        reason = "No call has a known cost." if notes else "Nothing was spent."
        return context, card("Over time", placeholder(reason))
    legend = charts.legend((each.label, each.colour) for each in stacked) if groupings else None
    body = charts.bar_chart(context, chart), legend
    return context, card("Over time", body, note=charts.per_bucket(buckets))


def _buckets(
    context: PageContext, breakdown: Breakdown, steps: pl.DataFrame
) -> tuple[TimeBuckets, pl.Series]:
    """The bars, and the bar of each row. They are the table's own time units if those fit."""
    zone = context.time.zone
    for unit in TIME_UNITS:
        if unit not in breakdown.groupings.time_columns or steps.is_empty():
            continue
        days = steps[unit].unique().sort()
        buckets = TimeBuckets.of_calendar(unit, days[0], days[-1], zone)
        if buckets.count <= _MAX_BARS:
            starts = (to_ns(datetime(day.year, day.month, day.day), zone) for day in days)
            indices = [bisect_right(buckets.edges, ns) - 1 for ns in starts]
            return buckets, steps[unit].replace_strict(days, indices)
    return context.buckets, steps.to_series(0)


def _label(groupings: dict[str, str], key: list[Any]) -> str:
    values = {
        column: group_label(name, value)
        for (column, name), value in zip(groupings.items(), key, strict=True)
    }
    if "sender" in values:
        values["sender"] += f" → {values.pop('receiver')} ({values.pop('channel')})"
    return truncate(" · ".join(values.values()), _MAX_LABEL_LENGTH) if values else "Cost"
