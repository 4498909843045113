"""Summarises scores by agent and score name."""

import polars as pl

from hoptrace_analysis.findings.scores import LOW, is_lower_better
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope


def scores(query: Query, scope: Scope) -> pl.DataFrame:
    """Return a row for each agent and score name, with those that are most often low first.

    A null `agent` means that the score is for the whole run.
    """
    frame = query(
        f"""
        select agent, name, count(*) as scores, count(distinct run_id) as runs,
            round(avg(value), 12) as mean, min(value) as lowest, max(value) as highest,
            count(*) filter (value < {LOW}) as low,
            arg_min(run_id, (value, -scored_ns)) as lowest_run_id,
            arg_max(run_id, (value, scored_ns)) as highest_run_id
        from internal.resolved_scores
        where isfinite(value) and {scope.of_agents("agent")}
            and run_id in (select run_id from internal.runs where {scope.of_runs})
        group by all
        """,
        scope.parameters,
    )
    is_inverted = pl.col("name").is_in([name for name in frame["name"] if is_lower_better(name)])
    return (
        frame.with_columns(
            low=pl.when(~is_inverted).then("low"),
            worst_run_id=pl.when(is_inverted).then("highest_run_id").otherwise("lowest_run_id"),
        )
        .drop("lowest_run_id", "highest_run_id")
        .sort(-pl.col("low") / pl.col("scores"), "mean", "agent", "name", nulls_last=True)
    )


def scores_of_responses(query: Query, run: Scope) -> pl.DataFrame:
    """Return the evaluations of a run's responses that were recorded outside its traces."""
    return query(
        f"""
        select span_id, name, value, comment, scored_ns, response_id from internal.resolved_scores
        where response_id is not null and {run.where} and span_id not in (
            select span_id from internal.scores where {run.where}
        )
        order by scored_ns
        """,
        run.parameters,
    )
