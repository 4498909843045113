"""Trends: agents whose cost, time, errors or scores changed, low scores, and failing handoffs."""

from dataclasses import dataclass, field, replace
from datetime import timedelta

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare import cohorts, samples
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.compare.cost_split import NO_BILL, bill
from hoptrace_analysis.reports.compare.streams import query_usage
from hoptrace_analysis.reports.record import INTERNAL, Record
from hoptrace_analysis.reports.scope import Scope, parse_time_ns
from hoptrace_analysis.reports.summary.scores import scores
from hoptrace_analysis.reports.totals import PAIR_TOTALS, by_failures


@dataclass(frozen=True, slots=True)
class Trends(Record):
    """Trends over a set of runs.

    `before` and `after` are the two halves of the runs, and `changes` compares the two halves of
    each agent's own runs. `bill` compares the two halves of the time, which are `bill_before` and
    `bill_after`. `scores` and `handoffs` cover all the runs.
    """

    before: str | None
    after: str | None
    runs_before: int
    runs_after: int
    changes: pl.DataFrame
    # The agents whose change in cost is unknown, because some of their calls are unpriced.
    unpriced_agents: list[str]
    scores: pl.DataFrame
    handoffs: pl.DataFrame
    bill_before: str | None
    bill_after: str | None
    bill: pl.DataFrame
    # The arguments of `compare` that give the same bill.
    bill_cohorts: dict[str, str] = field(default_factory=dict, metadata=INTERNAL)
    bill_bounds: list[tuple[int | None, int | None]] = field(
        default_factory=list, metadata=INTERNAL
    )


def trends(query: Query, scope: Scope) -> Trends:
    score_rows, handoffs = scores(query, scope), _failing_handoffs(query, scope)
    report = Trends(None, None, 0, 0, changes([]), [], score_rows, handoffs, None, None, NO_BILL)
    first, middle, last = query(
        f"""
        select min(run_start_ns), quantile_disc(run_start_ns, 0.5), max(run_start_ns)
        from internal.runs where {scope.of_runs}
        """,
        scope.parameters,
    ).row(0)
    if first == last:
        return report
    periods = _halves_of_time(scope, first, last)
    report = replace(
        report,
        bill_before=periods.before,
        bill_after=periods.after,
        bill=bill_of(query, periods, scope.filter.agents),
        bill_cohorts=periods.pinned,
        bill_bounds=periods.bounds,
    )
    halves = _split(scope, first, min(middle + 1, last), last + 1)
    run_counts = samples.count_runs(query, halves)
    unit = samples.choose_unit(query, halves, run_counts)
    measures = samples.measure_cohorts(
        query, _own_halves(query, halves), run_counts, ("agent",), unit
    )
    agent_changes = changes([measure for measure in measures if measure.level == "agent"])
    if scope.filter.agents:
        agent_changes = agent_changes.filter(pl.col("agent").is_in(scope.filter.agents))
    significant = agent_changes.filter(pl.col("verdict").is_in(SIGNIFICANT)).sort(
        "verdict", descending=True, maintain_order=True
    )
    unpriced = agent_changes.filter(verdict="unpriced")["agent"].to_list()
    report = replace(report, changes=significant, unpriced_agents=unpriced)
    if set(agent_changes["verdict"]) - {"unpriced"} == {"too few runs"}:
        return report
    return replace(
        report,
        before=halves.before,
        after=halves.after,
        runs_before=run_counts[0],
        runs_after=run_counts[1],
    )


def bill_of(query: Query, periods: cohorts.Cohorts, agents: tuple[str, ...] = ()) -> pl.DataFrame:
    """Split the change in the cost of these agents, or of all. One period may have no runs."""
    counts = "select count(*) filter (not is_after), count(*) filter (is_after)"
    before, after = query(f"{counts} from {periods.rows('runs')}", periods.parameters).row(0)
    usage = query_usage(query, periods)
    usage = {name: sums for name, sums in usage.items() if name in agents or not agents}
    return bill(usage, samples.count_agent_runs(query, periods), (before, after))


def _split(scope: Scope, start: int, middle: int, end: int) -> cohorts.Cohorts:
    return cohorts.cohorts_from_periods((start, middle), (middle, end)).filtered(scope.filter)


def _halves_of_time(scope: Scope, first: int, last: int) -> cohorts.Cohorts:
    """Halve the scope's time range or, if the runs cover too little of it, their own time."""
    now = max(parse_time_ns(timedelta(0)), last + 1)
    start = scope.parameters.get("since", first)
    end = min(scope.parameters.get("until", now if "since" in scope.parameters else last + 1), now)
    if first - start > cohorts.MAX_UNCOVERED * (end - start) / 2:
        start, end = first, last + 1
    return _split(scope, *cohorts.halve(start, end))


def _own_halves(query: Query, halves: cohorts.Cohorts) -> cohorts.Cohorts:
    """Divide each agent's runs at its own median, which other agents' runs cannot move."""
    turns = halves.rows("turns")
    splits = query(
        f"""
        select agent, least(quantile_disc(run_start_ns, 0.5) + 1, max(run_start_ns)) as split_ns
        from (
            select agent, run_start_ns from {turns} where agent_runs = 1
            union all
            select agent, min(run_start_ns) from {turns} where agent_runs is null
            group by agent, run_id
        )
        group by agent
        """,
        halves.parameters,
    )
    template = f"""(
        select t.* replace (run_start_ns >= split_ns as is_after) from {halves.template} t
        join (select unnest($agents::varchar[]) as agent, unnest($splits::bigint[]) as split_ns)
            using (agent)
    )"""
    lists = {"agents": splits["agent"].to_list(), "splits": splits["split_ns"].to_list()}
    return replace(halves, template=template, parameters=halves.parameters | lists)


def _failing_handoffs(query: Query, scope: Scope) -> pl.DataFrame:
    rows = query(
        f"""
        select sender, receiver, channel, count, errors, pair_errors / pair_count as error_rate,
            pair_count, pair_errors
        from (
            select sender, receiver, channel, count(*) as count,
                count(*) filter (failed) as errors, {PAIR_TOTALS}
            from internal.resolved_handoffs where {scope.of_agents("sender", "receiver")}
            group by sender, receiver, channel
        )
        where errors > 0
        order by sender, receiver, channel
        """,
        scope.parameters,
    )
    return by_failures(rows)
