"""Which agents are getting slower or dearer, which get low scores, and which handoffs fail most."""

from dataclasses import dataclass

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare import cohorts, samples
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.scores import scores


@dataclass(frozen=True, slots=True)
class Trends(Record):
    """`changes` sets the later half of the runs against the earlier. The rest cover them all."""

    before: str | None
    after: str | None
    runs_before: int
    runs_after: int
    changes: pl.DataFrame
    # The agents whose change in cost is unknown, for want of prices.
    unpriced_agents: list[str]
    scores: pl.DataFrame
    handoffs: pl.DataFrame


def trends(query: Query, scope: Scope) -> Trends:
    scored, failing = scores(query, scope), _failing_handoffs(query, scope)
    halves = _halves(query, scope)
    if halves is None:
        return Trends(None, None, 0, 0, changes([]), [], scored, failing)
    runs = samples.sizes(query, halves)
    measures = samples.measures(query, halves, runs, ("agent",))
    found = changes([each for each in measures if each.level == "agent"])
    clear = found.filter(pl.col("verdict").is_in(SIGNIFICANT)).sort(
        "verdict", descending=True, maintain_order=True
    )
    unpriced = found.filter(verdict="unpriced")["agent"].to_list()
    if set(found["verdict"]) - {"unpriced"} == {"too few runs"}:
        return Trends(None, None, 0, 0, clear, unpriced, scored, failing)
    return Trends(halves.before, halves.after, *runs, clear, unpriced, scored, failing)


def _halves(query: Query, scope: Scope) -> cohorts.Cohorts | None:
    first, middle, last = query(
        f"""
        select min(run_start_ns), quantile_disc(run_start_ns, 0.5), max(run_start_ns)
        from internal.runs where {scope.where}
        """,
        scope.parameters,
    ).row(0)
    if first == last:
        return None
    later = min(middle + 1, last)
    return cohorts.of_periods((first, later), (later, last + 1))


def _failing_handoffs(query: Query, scope: Scope) -> pl.DataFrame:
    return query(
        f"""
        select sender, receiver, channel, count(*) as count, count(*) filter (failed) as errors,
            errors / count as error_rate
        from internal.booked_handoffs where {scope.where}
        group by sender, receiver, channel having errors > 0
        order by errors desc, error_rate desc, sender, receiver, channel
        """,
        scope.parameters,
    )
