"""The `problems` report: a row for each cause, with the most harmful first."""

from typing import Any

import polars as pl

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.model import Severity
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.problems import occurrences
from hoptrace_analysis.reports.problems.history import histories
from hoptrace_analysis.reports.problems.trend import trends
from hoptrace_analysis.reports.scope import Scope

_TIME = pl.Datetime("us", "UTC")
_SCHEMA = {
    **dict.fromkeys(("problem_id", "kind", "agent", "title"), pl.String),
    "runs": pl.Int64,
    "share": pl.Float64,
    "wasted_usd": pl.Float64,
    "first_seen": _TIME,
    "last_seen": _TIME,
    "state": pl.String,
    "run_id": pl.String,
    "failed_runs": pl.Int64,
    "unpriced_calls": pl.Int64,
    "is_estimate": pl.Boolean,
    "harm": pl.Float64,
    "trend": pl.String,
    "first_version": pl.String,
}
# The harm of a run that has the problem and did not fail of it. A failed run's is 1.
_HARM = {Severity.HIGH: 0.5, Severity.MEDIUM: 0.25, Severity.WASTE: 0.02, Severity.HANDLED: 0.01}


def problems(query: Query, scope: Scope, settled_only: bool = False) -> pl.DataFrame:
    """Return a row for each problem that the scope's runs have.

    `settled_only` leaves out runs that are still in progress, as an alert should.
    """
    counted = occurrences.counted(settled_only)
    rows = _sum_by_problem(query, scope, counted)
    if not rows:
        return build_frame([], _SCHEMA)
    all_runs, run_usd, has_unpriced = query(
        f"""
        select count(*), avg(cost_usd), bool_or(unpriced_calls > 0)
        from internal.runs where {scope.of_runs}
        """,
        scope.parameters,
    ).row(0)
    unpriced = _unpriced_calls(query, scope) if has_unpriced else {}
    history = histories(query, scope, counted, [row["problem_id"] for row in rows])
    trend = trends(query, scope, counted) if all_runs else {}
    # Through a collector, runs may arrive or be removed between these queries.
    rows = [row for row in rows if row["problem_id"] in history]
    for row in rows:
        past = history[row["problem_id"]]
        row["unpriced_calls"] = unpriced.get(row["problem_id"], 0)
        is_known = row["usd"] or not (row["has_unknown_waste"] or row["unpriced_calls"])
        row |= {
            "title": row["signature"] or KINDS[row["kind"]].title,
            "share": row["runs"] / max(all_runs, row["runs"]),
            "wasted_usd": row["usd"] if is_known else None,
            "is_estimate": KINDS[row["kind"]].is_estimate,
            "first_seen": to_datetime(past.first_ns),
            "last_seen": to_datetime(past.last_ns),
            "state": past.state,
            "harm": _harm(row, run_usd),
            "trend": trend.get(row["problem_id"]),
            "first_version": past.first_version,
        }
    return build_frame(rows, _SCHEMA).sort(
        "harm", "wasted_usd", "problem_id", descending=[True, True, False], nulls_last=True
    )


def _sum_by_problem(query: Query, scope: Scope, counted: str) -> list[dict[str, Any]]:
    return query(
        f"""
        select problem_id, min(kind) as kind, min(agent) as agent, min(signature) as signature,
            count(*) as runs, count(*) filter (failed) as failed_runs,
            internal.usd(sum(run_usd)) as usd, bool_or(is_unknown) as has_unknown_waste,
            internal.usd(sum(run_usd) filter (not failed)) as usd_without_failure,
            arg_max(run_id, (failed, run_start_ns, run_id)) as run_id
        from (
            select problem_id, run_id, run_start_ns, problem_kind as kind, problem_agent as agent,
                min(signature) as signature, bool_or(fails_run) as failed,
                sum(wasted_usd) as run_usd, bool_or(wasted_usd is null) as is_unknown
            from internal.findings where {scope.of_agents("problem_agent")} and {counted}
                and problem_id is not null
            group by all
        ) group by problem_id
        """,
        scope.parameters,
    ).to_dicts()


def _unpriced_calls(query: Query, scope: Scope) -> dict[str, int]:
    """How many of each problem's wasted calls have no price, or only part of one."""
    counts = query(
        f"""
        select problem_id, count(*) from (
            select run_id, wasted_by as rank from internal.calls
            where {scope.where} and wasted_by is not null
                and (is_partial or kind = 'model' and cost_usd is null)
        ) join (from internal.findings where {scope.where}) using (run_id, rank)
        group by problem_id
        """,
        scope.parameters,
    )
    return dict(counts.iter_rows())


def _harm(row: dict[str, Any], run_usd: float | None) -> float:
    """Harm, in failed runs. Wasting what an average run costs is as bad as losing one."""
    kind = KINDS[row["kind"]]
    weight = _HARM[Severity.HIGH if kind.is_wrong_answer else kind.severity]
    wasted_runs = (row["usd_without_failure"] or 0) / run_usd if run_usd else 0
    others = max((row["runs"] - row["failed_runs"]) * weight, wasted_runs)
    return float(round(row["failed_runs"] + others, 6))
