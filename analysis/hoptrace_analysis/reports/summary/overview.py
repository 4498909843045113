"""Queries for the overview page: a period's totals, and its figures over time."""

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import TimeBuckets
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.totals import sum_if_known

_RUNS_COST = f"internal.usd({sum_if_known('cost_usd', 'cost_usd > 0', 'cost_usd is null')})"
TURNS_COST = "internal.usd({})".format(
    sum_if_known("cost_usd", "cost_usd > 0 or model_calls > unpriced_calls", "cost_usd is null")
)
_MAIN_COST_SHARE = 0.8


def headline_figures(query: Query, scope: Scope) -> pl.DataFrame:
    """Return one row with the runs' count, cost, failure rate and duration percentiles."""
    return query(
        f"""
        select * exclude (times), times[1] / 1e9 as p50_s, times[2] / 1e9 as p95_s,
            usd / runs as run_cost_usd, failed_runs / runs as failure_rate
        from (
            select count(*) as runs, count(*) filter (status = 'error') as failed_runs,
                count(*) filter (contains(tags, '"simulated":"true"')) as simulated_runs,
                {_RUNS_COST} as usd, coalesce(sum(unpriced_calls), 0)::bigint as unpriced_calls,
                coalesce(sum(model_calls), 0)::bigint as model_calls,
                quantile_cont(duration_ns, [0.5, 0.95]) as times
            from internal.runs where {scope.of_runs}
        )
        """,
        scope.parameters,
    ).rename({"usd": "cost_usd"})


def runs_over_time(query: Query, scope: Scope, buckets: TimeBuckets) -> pl.DataFrame:
    """Return a row for each time bucket (`step`) and status, after a total row with neither."""
    return query(
        f"""
        select {buckets.sql} as step, status, count(*) as runs, {_RUNS_COST} as usd,
            coalesce(sum(unpriced_calls), 0)::bigint as unpriced_calls
        from internal.runs where {scope.of_runs}
        group by grouping sets ((step, status), ()) order by step nulls first
        """,
        scope.parameters,
    ).rename({"usd": "cost_usd"})


def spend_over_time(query: Query, scope: Scope, buckets: TimeBuckets) -> pl.DataFrame:
    """Return the cost for each time bucket (`step`) and agent."""
    return query(
        f"""
        select {buckets.sql} as step, agent, {TURNS_COST} as usd,
            sum(unpriced_calls)::bigint as unpriced_calls
        from internal.turns where {scope.where} group by step, agent
        """,
        scope.parameters,
    ).rename({"usd": "cost_usd"})


def cost_by_agent(spend: pl.DataFrame) -> pl.DataFrame:
    """Sum `spend_over_time` by agent, most expensive first, leaving out those with no cost.

    `is_main` marks the smallest set of agents that accounts for 80% of the cost.
    """
    cost = pl.col("cost_usd")
    is_unknown = (cost.sum() == 0) & cost.is_null().any()
    preceding_cost = (cost.cum_sum() - cost).round(12)
    return (
        spend.group_by("agent")
        .agg(pl.when(~is_unknown).then(cost.sum().round(12)), pl.col("unpriced_calls").sum())
        .filter((cost > 0) | (pl.col("unpriced_calls") > 0))
        .sort("cost_usd", "agent", descending=[True, False], nulls_last=True)
        .with_columns(
            is_main=(
                (cost > 0) & (preceding_cost < (cost.sum() * _MAIN_COST_SHARE).round(12))
            ).fill_null(False)
        )
    )
