"""The three basic reports (runs, agents and handoffs), and the totals that they add up to."""

import polars as pl

from hoptrace_analysis.errors import HoptraceError, did_you_mean
from hoptrace_analysis.facts.views import VIEWS
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
# A failure can change a handoff's channel: an empty result is never seen as a `value`. So a rate
# of failure means something only over all the channels between two agents.
PAIR_TOTALS = """
    (sum(count(*)) over (partition by sender, receiver))::bigint as pair_count,
    (sum(count(*) filter (failed)) over (partition by sender, receiver))::bigint as pair_errors
"""


def sum_if_known(column: str, is_known: str, is_unknown: str) -> str:
    """Return SQL for a sum that is null, not zero, if some rows are unknown and none is known."""
    return f"case when bool_or({is_known}) or not bool_or({is_unknown}) then sum({column}) end"


def runs(
    query: Query, scope: Scope, limit: int | None = None, other_traces: bool = False
) -> pl.DataFrame:
    """Return a row for each run, or else for each trace that is not a run, newest first."""
    sql = f"{VIEWS['runs']} where {scope.of_runs} order by run_start_ns desc, run_id limit $limit"
    return query(
        _of_other_traces(sql) if other_traces else sql, scope.parameters | {"limit": limit}
    )


def _of_other_traces(sql: str) -> str:
    """Turn a query on runs into one on the traces that are not runs."""
    return sql.replace("internal.runs", "internal.other_traces")


def totals(query: Query, scope: Scope) -> pl.DataFrame:
    """Return one row of totals for the scope. Other reports show their rows as shares of it."""
    cost = sum_if_known("cost_usd", "cost_usd > 0", "cost_usd is null")
    return query(
        f"""
        select count(*) as runs,
            count(*) filter (status = 'error') as failed_runs,
            count(*) filter (contains(tags, '"simulated":"true"')) as simulated_runs,
            internal.usd({cost}) as cost_usd,
            coalesce(sum(unpriced_calls), 0)::bigint as unpriced_calls,
            coalesce(sum(duration_ns), 0) / 1e9 as duration_s
        from internal.runs where {scope.of_runs}
        """,
        scope.parameters,
    )


def count_other_traces(query: Query, scope: Scope) -> int:
    sql = _of_other_traces(f"select count(*) from internal.runs where {scope.of_runs}")
    return int(query(sql, scope.parameters).item())


def losses(query: Query) -> pl.DataFrame:
    """Count the spans that are missing from the totals, by cause, with the first time of each."""
    return query(
        "select sum(spans), cause, min(since) from losses group by cause order by 1 desc", {}
    )


def require_agent(query: Query, agent: str) -> None:
    """Raise an error if no run has this agent. A store with no turns accepts any name."""
    names = query("select distinct agent from internal.turns order by 1", {})["agent"].to_list()
    if names and agent not in names:
        fix = did_you_mean(agent, names) or f"the agents are {truncate(', '.join(names), 200)}"
        raise HoptraceError(f"no run has an agent named {agent!r}; {fix}")


def agents(query: Query, scope: Scope) -> pl.DataFrame:
    """Return a row for each agent, most expensive first."""
    tokens = map(_token_sum, _TOKENS)
    turn_ns = "quantile_cont(if(turn_id is null, null, duration_ns), [0.5, 0.95])"
    has_cost = "cost_usd > 0 or model_calls > unpriced_calls"
    return query(
        f"""
        select agent, count(turn_id) as turns, sum(errors)::bigint as errors,
            sum(model_calls)::bigint as model_calls, sum(unpriced_calls)::bigint as unpriced_calls,
            {", ".join(tokens)},
            internal.usd({sum_if_known("t.cost_usd", has_cost, "t.cost_usd is null")}) as cost_usd,
            sum(self_ns) / 1e9 as self_s, sum(critical_ns) / 1e9 as critical_s,
            count(error) as failed_turns,
            {turn_ns}[1] / 1e9 as turn_p50_s, {turn_ns}[2] / 1e9 as turn_p95_s,
            sum(calls_without_input)::bigint as calls_without_input,
            sum(calls_without_output)::bigint as calls_without_output
        from internal.turns t where {scope.of_agents("agent")}
        group by agent order by cost_usd desc nulls last, critical_s desc, agent
        """,
        scope.parameters,
    )


def _token_sum(column: str) -> str:
    is_known = f"model_calls > 0 and {column} is not null"
    return f"({sum_if_known(column, is_known, f'{column} is null')})::bigint as {column}"


def _lowest_likely_rate(failures: pl.Expr, trials: pl.Expr) -> pl.Expr:
    """The lower end of Wilson's 95% interval for a rate, with the continuity correction."""
    corrected, z = failures - 0.5, 1.96
    margin = z * (corrected * (trials - corrected) / trials + z**2 / 4).sqrt()
    return (corrected + z**2 / 2 - margin) / (trials + z**2)


# Ranks handoffs by their failure rate, allowing for chance: 13 of 13, 25 of 250, and then 1 of 1.
FAILURE_RANK = (
    pl.when(pl.col("errors") > 0)
    .then(_lowest_likely_rate(pl.col("pair_errors"), pl.col("pair_count")))
    .otherwise(0.0)
)


def by_failures(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort rows of handoffs, with those that are the most likely to fail first."""
    return rows.sort(FAILURE_RANK, "errors", descending=True, maintain_order=True)


def failing_pairs(rows: pl.DataFrame) -> pl.DataFrame:
    """Reduce rows of handoffs to one for each sender and receiver that failed, the worst first.

    The row that is kept is that of the channel with the most errors.
    """
    failing = by_failures(rows.filter(pl.col("errors") > 0))
    return failing.unique(["sender", "receiver"], keep="first", maintain_order=True)


def handoffs(query: Query, scope: Scope, *aggregates: str) -> pl.DataFrame:
    """Return a row for each sender, receiver and channel, most expensive first.

    `aggregates` is SQL for more columns, which saves a caller a second scan.
    """
    cost = sum_if_known("h.cost_usd", "has_cost", "h.cost_usd is null")
    downstream_usd = sum_if_known(
        "row_downstream_usd", "row_downstream_usd > 0", "row_downstream_unknown"
    )
    return query(
        f"""
        select sender, receiver, channel, count(*) as count, count(*) filter (failed) as errors,
            sum(payload_bytes)::bigint as payload_bytes,
            coalesce(sum(wait_ns), 0) / 1e9 as wait_s, sum(critical_ns) / 1e9 as critical_s,
            internal.usd({cost}) as cost_usd,
            sum(unpriced_calls)::bigint as unpriced_calls,
            internal.usd({downstream_usd}) as downstream_cost_usd,
            internal.usd(sum(carry_cost_usd)) as carry_cost_usd,
            count(*) filter (status = 'pending') as pending,
            quantile_cont(wait_ns, [0.5, 0.95])[1] / 1e9 as wait_p50_s,
            quantile_cont(wait_ns, [0.5, 0.95])[2] / 1e9 as wait_p95_s,
            {", ".join((PAIR_TOTALS, "pair_errors / pair_count as error_rate", *aggregates))}
        from internal.resolved_handoffs h where {scope.of_agents("sender", "receiver")}
        group by sender, receiver, channel
        order by cost_usd desc nulls last, critical_s desc, sender, receiver, channel
        """,
        scope.parameters,
    )
