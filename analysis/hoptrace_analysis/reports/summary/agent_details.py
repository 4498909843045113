"""Queries for the agent pages: an agent's figures over time, its calls and its worst runs."""

from typing import Literal

import polars as pl

from hoptrace_analysis.facts.views import VIEWS
from hoptrace_analysis.findings.scores import LOW, is_lower_better
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import TimeBuckets
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.overview import TURNS_COST

RunOrder = Literal["worst", "cost", "slowest"]
_RUN_KEY = ["run_id", "run_start_ns"]


def agents_by_first_seen(query: Query) -> list[str]:
    """List the agents in order of first appearance, so that new runs do not change the order."""
    rows = query("select agent from internal.turns group by 1 order by min(start_ns), 1", {})
    return rows["agent"].to_list()


def narrow_to_agent(scope: Scope, agent: str) -> Scope:
    """Narrow a scope to one agent. The result works only on tables that have an `agent` column."""
    # Under a filter by this agent, its own rows need no join to the runs in which it took part.
    where = scope.of_agents("agent") if agent in scope.filter.agents else scope.where
    return Scope(f"{where} and agent = $agent", scope.parameters | {"agent": agent})


def turns_over_time(query: Query, scope: Scope, agent: str, buckets: TimeBuckets) -> pl.DataFrame:
    """Return a row for each time bucket in which the agent had turns. `step` is its index."""
    agent_scope = narrow_to_agent(scope, agent)
    return query(
        f"""
        select {buckets.sql} as step, count(*) as turns, {TURNS_COST} as usd,
            sum(unpriced_calls)::bigint as unpriced_calls, sum(errors)::bigint as errors,
            sum(self_ns) / 1e9 as self_s
        from internal.turns where {agent_scope.where} group by step order by step
        """,
        agent_scope.parameters,
    ).rename({"usd": "cost_usd"})


def scores_over_time(query: Query, scope: Scope, agent: str, buckets: TimeBuckets) -> pl.DataFrame:
    """Return the agent's mean score for each time bucket (`step`) and score name."""
    agent_scope = narrow_to_agent(scope, agent)
    return query(
        f"""
        select {buckets.sql} as step, name, avg(value) as mean
        from internal.resolved_scores where {agent_scope.where} and value is not null
        group by step, name order by name, step
        """,
        agent_scope.parameters,
    )


def calls(query: Query, scope: Scope, agent: str) -> pl.DataFrame:
    """Return a row for each model and tool that the agent called, most expensive first."""
    agent_scope = narrow_to_agent(scope, agent)
    return query(
        f"""
        select kind, coalesce(c.name, '(unknown)') as name, count(*) as calls,
            count(error) as errors, internal.usd(sum(cost_usd)) as usd,
            if(kind = 'model', count(*) - count(if(is_partial, null, cost_usd)), 0)
                as unpriced_calls,
            sum(input_tokens)::bigint as input_tokens, sum(output_tokens)::bigint as output_tokens,
            avg(duration_ns) / 1e9 as mean_s,
            if(kind = 'model', count(*) - count(input_tokens), 0) as calls_without_input,
            if(kind = 'model', count(*) - count(output_tokens), 0) as calls_without_output
        from internal.calls c where {agent_scope.where}
        group by kind, c.name order by usd desc nulls last, calls desc, name
        """,
        agent_scope.parameters,
    ).rename({"usd": "cost_usd"})


def worst_runs(query: Query, scope: Scope, agent: str, by: RunOrder, limit: int) -> pl.DataFrame:
    """Return an agent's top runs, with its figures in each and its most severe finding.

    The "worst" order puts first the runs that the agent caused to fail, then those in which it had
    a low score, then those in which it wasted the most, and then its most expensive ones.
    """
    agent_scope = narrow_to_agent(scope, agent)
    with_findings = _runs_with_findings(query, agent_scope, limit if by == "worst" else 0)
    low_scored = _low_scored_runs(query, agent_scope, limit if by == "worst" else 0)
    rankings = (with_findings.filter("is_fatal"), low_scored, with_findings)
    chosen = (
        pl.concat(ranking[_RUN_KEY] for ranking in rankings).unique(maintain_order=True).head(limit)
    )
    if chosen.height < limit:
        ranked = _top_runs_by(
            query, agent_scope, "self_ns" if by == "slowest" else "cost_usd", limit
        )
        chosen = pl.concat([chosen, ranked]).unique(maintain_order=True).head(limit)
    chosen_scope = scope_of_runs(chosen)
    chosen_agent_scope = narrow_to_agent(chosen_scope, agent)
    runs = f"{VIEWS['runs']} where {chosen_scope.where}"
    agent_figures = f"""
        select run_id, {TURNS_COST} as own_usd, sum(unpriced_calls)::bigint as own_unpriced_calls,
            sum(self_ns) / 1e9 as self_s
        from internal.turns where {chosen_agent_scope.where} group by run_id
    """
    worst_finding = f"""
        select run_id, wasted_usd, unnest(most_severe) from (
            select run_id, internal.usd(sum(wasted_usd)) as wasted_usd, arg_max(
                {{kind: kind, summary: summary, is_fatal: fails_run}},
                (fails_run, coalesce(wasted_usd, 0), -rank)
            ) as most_severe
            from internal.findings where {chosen_agent_scope.where} group by run_id
        )
    """
    for select, select_scope in (
        (runs, chosen_scope),
        (agent_figures, chosen_agent_scope),
        (worst_finding, chosen_agent_scope),
    ):
        chosen = chosen.join(
            query(select, select_scope.parameters), "run_id", "left", maintain_order="left"
        )
    return chosen.join(low_scored.drop("run_start_ns"), "run_id", "left", maintain_order="left")


def scope_of_runs(runs: pl.DataFrame) -> Scope:
    """Build a scope from a few rows that have `run_id` and `run_start_ns`.

    The start times let a scan skip most of a table.
    """
    starts = ", ".join(str(int(start)) for start in runs["run_start_ns"]) or "null"
    return Scope(
        f"run_start_ns in ({starts}) and list_contains($ids::varchar[], run_id)",
        {"ids": runs["run_id"].to_list()},
    )


def _top_runs_by(query: Query, agent_scope: Scope, column: str, limit: int) -> pl.DataFrame:
    def top(key: str, among: str = "true") -> pl.DataFrame:
        return query(
            f"""
            select {key} from internal.turns where {agent_scope.where} and {among} group by all
            order by sum({column}) desc nulls last, run_start_ns desc limit $limit + 1
            """,
            agent_scope.parameters | {"limit": limit},
        )

    # Grouping by start time alone is much faster. It is exact unless two of the top runs share one.
    starts = top("run_start_ns")["run_start_ns"].head(limit)
    runs = top(", ".join(_RUN_KEY), f"run_start_ns in ({', '.join(map(str, starts)) or 'null'})")
    return runs if runs.height == len(starts) else top(", ".join(_RUN_KEY)).head(limit)


def _runs_with_findings(query: Query, agent_scope: Scope, limit: int) -> pl.DataFrame:
    return query(
        f"""
        select run_id, run_start_ns, bool_or(fails_run) as is_fatal
        from internal.findings where {agent_scope.where} group by all
        order by is_fatal desc, coalesce(sum(wasted_usd), 0) desc, run_start_ns desc limit $limit
        """,
        agent_scope.parameters | {"limit": limit},
    )


def _low_scored_runs(query: Query, agent_scope: Scope, limit: int) -> pl.DataFrame:
    low_scores = f"from internal.resolved_scores where {agent_scope.where} and value < {LOW}"
    names = query(f"select distinct name {low_scores}", agent_scope.parameters)["name"]
    return query(
        f"""
        select run_id, run_start_ns, arg_min(name, value) as score, min(value) as lowest
        {low_scores} and list_contains($names::varchar[], name)
            and run_id in (select run_id from internal.turns where {agent_scope.where})
        group by all order by lowest, run_start_ns desc limit $limit
        """,
        agent_scope.parameters
        | {"limit": limit, "names": [name for name in names if not is_lower_better(name)]},
    )
