"""Who the agents are, and one of them in depth: its course, its calls and its worst runs."""

from typing import Literal

import polars as pl

from hoptrace_analysis.findings.scores import LOW, is_lower_better
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import TimeBuckets
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.overview import TURNS_COST
from hoptrace_analysis.views import VIEWS

RunOrder = Literal["worst", "dearest", "slowest"]
_RUN = ["run_id", "run_start_ns"]
# A call that failed and cost nothing has no tokens to miss.
_WITHOUT_USAGE = """
    kind = 'model' and input_tokens is null and output_tokens is null
    and (error is null or cost_usd is distinct from 0)
"""


def agents_by_first_seen(query: Query) -> list[str]:
    """In an order that no later run changes."""
    found = query("select agent from internal.turns group by 1 order by min(start_ns), 1", {})
    return found["agent"].to_list()


def of_agent(scope: Scope, agent: str) -> Scope:
    """For the tables that have an `agent`."""
    return Scope(f"{scope.where} and agent = $agent", scope.parameters | {"agent": agent})


def turns_over_time(query: Query, scope: Scope, agent: str, steps: TimeBuckets) -> pl.DataFrame:
    """A row for each step in which the agent had turns."""
    own = of_agent(scope, agent)
    return query(
        f"""
        select {steps.sql} as step, count(*) as turns, {TURNS_COST} as usd,
            sum(unpriced_calls)::bigint as unpriced_calls, sum(errors)::bigint as errors,
            sum(self_ns) / 1e9 as self_s
        from internal.turns where {own.where} group by step order by step
        """,
        own.parameters,
    ).rename({"usd": "cost_usd"})


def scores_over_time(query: Query, scope: Scope, agent: str, steps: TimeBuckets) -> pl.DataFrame:
    """A row for each step and name of score."""
    own = of_agent(scope, agent)
    return query(
        f"""
        select {steps.sql} as step, name, avg(value) as mean
        from internal.booked_scores where {own.where} and value is not null
        group by step, name order by name, step
        """,
        own.parameters,
    )


def calls(query: Query, scope: Scope, agent: str) -> pl.DataFrame:
    """A row for each model and each tool, dearest first."""
    own = of_agent(scope, agent)
    return query(
        f"""
        select kind, coalesce(c.name, '(unknown)') as name, count(*) as calls,
            count(error) as errors, internal.usd(sum(cost_usd)) as usd,
            if(kind = 'model', count(*) - count(cost_usd), 0) as unpriced_calls,
            sum(input_tokens)::bigint as input_tokens, sum(output_tokens)::bigint as output_tokens,
            avg(duration_ns) / 1e9 as mean_s, count(*) filter ({_WITHOUT_USAGE}) as without_usage
        from internal.calls c where {own.where}
        group by kind, c.name order by usd desc nulls last, calls desc, name
        """,
        own.parameters,
    ).rename({"usd": "cost_usd"})


def calls_without_usage(query: Query, scope: Scope) -> dict[str, int]:
    """By agent: the model calls that its sums of tokens lack."""
    found = query(
        f"""
        select agent, count(*) from internal.calls
        where {scope.where} and {_WITHOUT_USAGE} group by agent
        """,
        scope.parameters,
    )
    return dict(found.iter_rows())


def mean_payloads(query: Query, scope: Scope) -> dict[tuple[str, ...], int]:
    """In bytes, of those whose size is known, by sender, receiver and channel."""
    found = query(
        f"""
        select sender, receiver, channel, avg(payload_bytes)::bigint from internal.booked_handoffs
        where {scope.where} and payload_bytes is not null group by all
        """,
        scope.parameters,
    )
    return {row[:3]: row[3] for row in found.iter_rows()}


def worst_runs(query: Query, scope: Scope, agent: str, by: RunOrder, limit: int) -> pl.DataFrame:
    """With the agent's own figures in each, and the gravest finding against it.

    The worst are the runs that it failed, then those in which it scored lowest, if that is low,
    then those in which it wasted most, then its dearest.
    """
    own = of_agent(scope, agent)
    faulted = _faulted(query, own, limit if by == "worst" else 0)
    low = _low_scored(query, own, limit if by == "worst" else 0)
    ranks = (faulted.filter("is_fatal"), low, faulted)
    chosen = pl.concat(each[_RUN] for each in ranks).unique(maintain_order=True).head(limit)
    if chosen.height < limit:
        ranked = _ranked(query, own, "self_ns" if by == "slowest" else "cost_usd", limit)
        chosen = pl.concat([chosen, ranked]).unique(maintain_order=True).head(limit)
    picked = scope_of_runs(chosen)
    mine = of_agent(picked, agent)
    runs = f"{VIEWS['runs']} where {picked.where}"
    spent = f"""
        select run_id, {TURNS_COST} as own_usd, sum(unpriced_calls)::bigint as own_unpriced_calls,
            sum(self_ns) / 1e9 as self_s
        from internal.turns where {mine.where} group by run_id
    """
    against = f"""
        select run_id, wasted_usd, unnest(gravest) from (
            select run_id, internal.usd(sum(wasted_usd)) as wasted_usd, arg_max(
                {{kind: kind, summary: summary, is_fatal: fails_run}},
                (fails_run, coalesce(wasted_usd, 0), -rank)
            ) as gravest
            from internal.findings where {mine.where} group by run_id
        )
    """
    for select, among in ((runs, picked), (spent, mine), (against, mine)):
        chosen = chosen.join(
            query(select, among.parameters), "run_id", "left", maintain_order="left"
        )
    return chosen.join(low.drop("run_start_ns"), "run_id", "left", maintain_order="left")


def scope_of_runs(runs: pl.DataFrame) -> Scope:
    """Of a few rows with `run_id` and `run_start_ns`. With starts, a scan skips most of a table."""
    starts = ", ".join(str(int(start)) for start in runs["run_start_ns"]) or "null"
    return Scope(
        f"run_start_ns in ({starts}) and list_contains($ids::varchar[], run_id)",
        {"ids": runs["run_id"].to_list()},
    )


def _ranked(query: Query, own: Scope, column: str, limit: int) -> pl.DataFrame:
    return query(
        f"""
        select run_id, run_start_ns from internal.turns where {own.where} group by all
        order by sum({column}) desc nulls last, run_start_ns desc limit $limit
        """,
        own.parameters | {"limit": limit},
    )


def _faulted(query: Query, own: Scope, limit: int) -> pl.DataFrame:
    return query(
        f"""
        select run_id, run_start_ns, bool_or(fails_run) as is_fatal
        from internal.findings where {own.where} group by all
        order by is_fatal desc, coalesce(sum(wasted_usd), 0) desc, run_start_ns desc limit $limit
        """,
        own.parameters | {"limit": limit},
    )


def _low_scored(query: Query, own: Scope, limit: int) -> pl.DataFrame:
    low = f"from internal.booked_scores where {own.where} and value < {LOW}"
    names = query(f"select distinct name {low}", own.parameters)["name"]
    return query(
        f"""
        select run_id, run_start_ns, arg_min(name, value) as score, min(value) as lowest
        {low} and list_contains($names::varchar[], name)
            and run_id in (select run_id from internal.turns where {own.where})
        group by all order by lowest, run_start_ns desc limit $limit
        """,
        own.parameters | {"limit": limit, "names": [n for n in names if not is_lower_better(n)]},
    )
