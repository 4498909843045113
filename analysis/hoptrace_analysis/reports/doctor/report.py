"""Checks stored traces for missing data, and suggests a fix for each problem."""

import polars as pl

from hoptrace_analysis.attribution.settings import FINDINGS, PRICES
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.doctor import cost, delivery, structure
from hoptrace_analysis.reports.scope import Scope

_MAX_EXAMPLES = 3
_SCHEMA = pl.Schema(
    {
        "check": pl.String(),
        "severity": pl.String(),
        "count": pl.Int64(),
        "unit": pl.String(),
        "problem": pl.String(),
        "examples": pl.List(pl.String()),
        "run_id": pl.String(),
        "span_id": pl.String(),
        "remedy": pl.String(),
    }
)


_CHECKS = sorted(
    (*delivery.CHECKS, *cost.CHECKS, *structure.CHECKS), key=lambda check: check.severity == "note"
)
# For each file of settings: its check, the problem and the fix.
_INVALID_FILES = {
    PRICES.error_table: (
        "invalid_prices",
        "in prices.toml, so costs are at the last prices that were valid",
        "Correct the file. Past calls are then repriced.",
    ),
    FINDINGS.error_table: (
        "invalid_findings",
        "in findings.toml, so the last valid file applies",
        "Correct the file. It then applies to past runs too.",
    ),
}


def doctor(query: Query, scope: Scope) -> pl.DataFrame:
    """Return a row for each failed check, most severe first.

    Each row has the most common examples, and the run and span of the latest occurrence.
    """
    where = scope.where
    if scope.filter:
        # Spans that were lost or quarantined have no labels, so they may belong to these runs.
        is_unlabelled = (
            "run_id is null or run_id::varchar not in (select run_id from internal.runs)"
        )
        where = f"({where}) or ({scope.unfiltered} and ({is_unlabelled}))"
    selects = (
        f"""
        select {index} as n, coalesce(example, '(unknown)') as example,
            sum(weight)::bigint as cases,
            max((run_start_ns, run_id::varchar, span_id::varchar)) as latest
        from ({check.sql}) found (example, weight, run_id, run_start_ns, span_id)
        where {where} group by all
        """
        for index, check in enumerate(_CHECKS)
    )
    results = query(
        f"""
        select n, sum(cases)::bigint,
            list(example order by cases desc, example)[:{_MAX_EXAMPLES}],
            max(latest)[2], max(latest)[3]
        from ({" union all ".join(selects)}) group by n order by n
        """,
        scope.parameters,
    )
    rows: list[tuple[object, ...]] = [
        (name, "warning", 1, "mistake", problem, [error], None, None, fix)
        for table, (name, problem, fix) in _INVALID_FILES.items()
        for error in query(f"from {table}", {})["message"]
    ]
    for index, count, *examples_and_latest in results.iter_rows():
        name, severity, unit, problem, fix, _ = _CHECKS[index]
        rows.append((name, severity, count, unit, problem, *examples_and_latest, fix))
    return pl.DataFrame(rows, _SCHEMA, orient="row")
