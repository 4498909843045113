"""Trends: agents whose cost, time, errors or scores changed, low scores, and failing handoffs."""

from dataclasses import dataclass

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare import cohorts, samples
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.scores import scores
from hoptrace_analysis.reports.totals import PAIR_TOTALS


@dataclass(frozen=True, slots=True)
class Trends(Record):
    """Trends over a set of runs.

    `changes` compares the later half of the runs with the earlier half. `scores` and `handoffs`
    cover all the runs.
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


def trends(query: Query, scope: Scope) -> Trends:
    score_rows, failing_handoffs = scores(query, scope), _failing_handoffs(query, scope)
    halves = _split_in_half(query, scope)
    if halves is None:
        return Trends(None, None, 0, 0, changes([]), [], score_rows, failing_handoffs)
    run_counts = samples.count_runs(query, halves)
    measures = samples.measure_cohorts(query, halves, run_counts, ("agent",))
    agent_changes = changes([measure for measure in measures if measure.level == "agent"])
    if scope.filter.agents:
        agent_changes = agent_changes.filter(pl.col("agent").is_in(scope.filter.agents))
    significant = agent_changes.filter(pl.col("verdict").is_in(SIGNIFICANT)).sort(
        "verdict", descending=True, maintain_order=True
    )
    unpriced = agent_changes.filter(verdict="unpriced")["agent"].to_list()
    if set(agent_changes["verdict"]) - {"unpriced"} == {"too few runs"}:
        return Trends(None, None, 0, 0, significant, unpriced, score_rows, failing_handoffs)
    return Trends(
        halves.before,
        halves.after,
        *run_counts,
        significant,
        unpriced,
        score_rows,
        failing_handoffs,
    )


def _split_in_half(query: Query, scope: Scope) -> cohorts.Cohorts | None:
    first, middle, last = query(
        f"""
        select min(run_start_ns), quantile_disc(run_start_ns, 0.5), max(run_start_ns)
        from internal.runs where {scope.of_runs}
        """,
        scope.parameters,
    ).row(0)
    if first == last:
        return None
    split_ns = min(middle + 1, last)
    return cohorts.cohorts_from_periods((first, split_ns), (split_ns, last + 1)).filtered(
        scope.filter
    )


def _failing_handoffs(query: Query, scope: Scope) -> pl.DataFrame:
    return query(
        f"""
        select sender, receiver, channel, count(*) as count, count(*) filter (failed) as errors,
            errors / count as error_rate, {PAIR_TOTALS}
        from internal.resolved_handoffs where {scope.of_agents("sender", "receiver")}
        group by sender, receiver, channel qualify errors > 0
        order by errors desc, error_rate desc, sender, receiver, channel
        """,
        scope.parameters,
    )
