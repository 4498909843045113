"""Selects the findings that count towards a problem, and lists one problem's runs."""

import time

import polars as pl

from hoptrace_analysis.findings.errors import INCOMPLETE_TRACE
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import MINUTE, TimeBuckets
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.search.matches import scope_of_rows

# A run that lacks spans is taken to be in progress until none has ended for this long.
SETTLE_NS = 15 * MINUTE


def counted(settled_only: bool = False) -> str:
    """SQL that is true of the findings that count. Being in progress is not a problem.

    With `settled_only`, no finding of a run in progress counts, since its suspect may yet change.
    """
    is_settled = f"coalesce(open_at_ns, 0) < {time.time_ns() - SETTLE_NS}"
    return is_settled if settled_only else f"({is_settled} or kind <> '{INCOMPLETE_TRACE.name}')"


def unchecked_runs(query: Query, scope: Scope) -> int:
    """Count the runs in the scope's time range whose facts are from before an upgrade.

    They may have any problem. They may also lack the labels that a filter needs, so it is ignored.
    """
    period = scope.unfiltered if scope.filter else scope.where
    sql = f"""
        select count(*) from internal.outdated where cause = 'upgrade' and {period}
            and run_id in (select run_id from internal.runs where {period})
    """
    parameters = {k: v for k, v in scope.parameters.items() if k not in scope.filter.parameters}
    return int(query(sql, parameters).item())


def examples(query: Query, scope: Scope, problem_id: str, limit: int) -> pl.DataFrame:
    """Return the problem's latest runs, with what was found in each and the failure it led to."""
    rows = query(
        f"""
        select run_id, internal.moment(run_start_ns) as started_at,
            min(problem_version) as version,
            arg_min(cause_span_id, (kind <> problem_kind, fails_run, rank)) as span_id,
            arg_min(summary, (kind <> problem_kind, fails_run, rank)) as summary,
            arg_min(summary, rank) filter (fails_run) as failure,
            internal.usd(sum(wasted_usd)) as wasted_usd
        from internal.findings where {scope.where} and problem_id = $problem and {counted()}
        group by run_id, run_start_ns order by run_start_ns desc, run_id limit $limit
        """,
        scope.parameters | {"problem": problem_id, "limit": limit},
    )
    runs = scope_of_rows(rows)
    sql = f"select run_id, question from internal.runs where {runs.where}"
    return rows.join(query(sql, runs.parameters), "run_id", "left", maintain_order="left")


def over_time(
    query: Query, scope: Scope, buckets: TimeBuckets, problem_ids: list[str]
) -> pl.DataFrame:
    """Return the runs and failed runs of these problems in each time bucket (`step`)."""
    return query(
        f"""
        select problem_id, {buckets.sql} as step, count(distinct run_id) as runs,
            count(distinct run_id) filter (fails_run) as failed_runs
        from internal.findings
        where {scope.where} and problem_id in (select unnest($problems::varchar[])) and {counted()}
        group by all
        """,
        scope.parameters | {"problems": problem_ids},
    )


def by_version(query: Query, scope: Scope, problem_id: str) -> pl.DataFrame:
    """Return a row for each version of the runs, oldest first, with how many had the problem."""
    return query(
        f"""
        select version, count(*) as runs, count(*) filter (run_id in (
            select run_id from internal.findings
            where {scope.where} and problem_id = $problem and {counted()}
        )) as affected_runs
        from internal.runs where {scope.of_runs} and version is not null
        group by version order by min(run_start_ns), version
        """,
        scope.parameters | {"problem": problem_id},
    )
