"""Computes each metric's mean and variance per run for both cohorts, aggregating in SQL."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare.cohorts import Cohorts
from hoptrace_analysis.reports.compare.confidence_intervals import Sample

# Above this many runs, a cohort is split into random batches, and the variance is estimated from
# the batch sums. Every run still counts, but the query avoids millions of groups.
_MAX_SINGLE_RUNS = 4096
_BATCHES = 2**9
_MAX_BATCH_IMBALANCE = 3  # Chance alone never makes a batch this many times the mean size.
# For each level: its table, the columns that identify a subject, its time column, and the condition
# for a failure.
_LEVELS = {
    "run": ("runs", (), "duration_ns", "status = 'error'"),
    "agent": ("turns", ("agent",), "self_ns", "errors > 0"),
    "handoff": ("resolved_handoffs", ("sender", "receiver", "channel"), "wait_ns", "failed"),
}
_Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Metric:
    """One metric of one subject (the run, an agent or a handoff), sampled in both cohorts."""

    level: str
    subject: dict[str, str]
    metric: str
    before: Sample
    after: Sample
    score: str | None = None
    is_rate: bool = False
    unpriced: tuple[int, int] = (0, 0)
    max_cost_usd: float = 0.0  # An upper bound on the cost of any one priced call.


class _Units(NamedTuple):
    """The sampling units, whose values are summed before they are squared: runs or batches."""

    key: str  # SQL for the unit that a row belongs to.
    size: str  # SQL for the number of runs in a `unit`.
    squared_sizes: list[int]  # For each cohort, the sum of the squares of its units' sizes.


def count_runs(query: Query, cohorts: Cohorts) -> tuple[int, int]:
    """Return the number of runs in each cohort, or raise an error if either is empty."""
    select = f"select is_after, count(*) from {cohorts.rows('runs')} group by all"
    counts = dict(query(select, cohorts.parameters).iter_rows())
    for is_after, label in enumerate((cohorts.before, cohorts.after)):
        if is_after not in counts:
            raise HoptraceError(f"no runs match {label!r}; see `hoptrace runs`")
    return counts[False], counts[True]


def measure_cohorts(
    query: Query,
    cohorts: Cohorts,
    run_counts: tuple[int, int],
    levels: tuple[str, ...] = tuple(_LEVELS),
) -> list[Metric]:
    """Return the cost, time and error rate of each subject at the given levels, and the scores.

    An agent or handoff counts as zero in a run that does not have it, so that their mean costs add
    up to the run's.
    """
    units = _choose_units(query, cohorts, run_counts)
    measures: list[Metric] = []
    for level in levels:
        for key, pair in _query_sums(query, cohorts, level, units).items():
            subject = dict(zip(_LEVELS[level][1], key, strict=True))
            is_idle = not any(
                row.get(name) for row in pair for name in ("cost", "unpriced", "failed")
            )
            if key != (NO_AGENT,) or not is_idle:
                measures += _subject_measures(level, subject, pair, run_counts)
    return [*measures, *_score_measures(query, cohorts)]


def _choose_units(query: Query, cohorts: Cohorts, run_counts: tuple[int, int]) -> _Units:
    are_batched = [run_count > _MAX_SINGLE_RUNS for run_count in run_counts]
    batch, batch_sizes = _choose_batches(query, cohorts) if any(are_batched) else ("", [[], []])
    keys = [batch if is_batched else "hash(run_id)" for is_batched in are_batched]
    size_expressions = [
        f"{sizes}[unit::bigint + 1]" if is_batched else "1"
        for sizes, is_batched in zip(batch_sizes, are_batched, strict=True)
    ]
    squared_sizes = [
        sum(size**2 for size in sizes) if is_batched else run_count
        for sizes, is_batched, run_count in zip(batch_sizes, are_batched, run_counts, strict=True)
    ]
    return _Units(_per_cohort_sql(keys), _per_cohort_sql(size_expressions), squared_sizes)


def _choose_batches(query: Query, cohorts: Cohorts) -> tuple[str, list[list[int]]]:
    """Return SQL for a run's batch number, and the batch sizes of each cohort.

    Start times are faster to read than ids, so they are hashed unless too many of them are equal.
    """
    for column in ("run_start_ns", "run_id"):
        batch = f"hash({column}) & {_BATCHES - 1}"
        batch_sizes = [[0] * _BATCHES, [0] * _BATCHES]
        select = f"select is_after, {batch}, count(*) from {cohorts.rows('runs')} group by all"
        for is_after, number, size in query(select, cohorts.parameters).iter_rows():
            batch_sizes[is_after][number] = size
        if all(
            max(sizes) <= _MAX_BATCH_IMBALANCE * (sum(sizes) / _BATCHES + 4)
            for sizes in batch_sizes
        ):
            break
    return batch, batch_sizes


def _per_cohort_sql(sql: list[str]) -> str:
    return sql[0] if sql[0] == sql[1] else f"if(is_after, {sql[1]}, {sql[0]})"


def _subject_measures(
    level: str, subject: dict[str, str], pair: list[_Row], run_counts: tuple[int, int]
) -> Iterator[Metric]:
    def samples_of(name: str) -> tuple[Sample, Sample]:
        return _sample_from_sums(pair[0], name, run_counts[0]), _sample_from_sums(
            pair[1], name, run_counts[1]
        )

    unpriced = pair[0].get("unpriced", 0), pair[1].get("unpriced", 0)
    max_cost_usd = max(row.get("max_cost") or 0.0 for row in pair)
    yield Metric(
        level,
        subject,
        "cost_usd",
        *samples_of("cost"),
        unpriced=unpriced,
        max_cost_usd=max_cost_usd,
    )
    yield Metric(level, subject, "time_s", *samples_of("time"))
    before, after = (
        Sample(run_count, row.get("failed", 0) / run_count)
        for row, run_count in zip(pair, run_counts, strict=True)
    )
    yield Metric(level, subject, "error_rate", before, after, is_rate=True)


def _sample_from_sums(row: _Row, name: str, run_count: int) -> Sample:
    if not row:
        return Sample(run_count, 0.0)
    mean = row[name] / run_count
    squared_deviations = (
        row[f"{name}_squared"] - 2 * mean * row[f"{name}_by_size"] + mean**2 * row["squared_sizes"]
    )
    return Sample(
        run_count,
        mean,
        max(squared_deviations, 0) / (run_count - row["squared_sizes"] / run_count or 1),
    )


def _query_sums(
    query: Query, cohorts: Cohorts, level: str, units: _Units
) -> dict[tuple[str, ...], list[_Row]]:
    """Return the sums over the units, for each subject and cohort."""
    table, keys, time_ns, failed = _LEVELS[level]
    key_columns = "".join(f"{key}, " for key in keys)
    moments = (
        f"sum({name}) as {name}, sum({name} * {name}) as {name}_squared, "
        f"sum({name} * size) as {name}_by_size"
        for name in ("cost", "time")
    )
    frame = query(
        f"""
        with units as (
            select {key_columns} is_after, {units.key} as unit, coalesce(sum(cost_usd), 0) as cost,
                coalesce(sum({time_ns}), 0) / 1e9 as time, sum(unpriced_calls) as unpriced,
                max(cost_usd) as max_cost
            from {cohorts.rows(table)} group by all
        )
        select {key_columns} is_after, {", ".join(moments)}, sum(unpriced)::bigint as unpriced,
            max(max_cost) as max_cost
        from (select *, {units.size} as size from units) group by all
        """,
        cohorts.parameters,
    )
    # This is a separate query so that it reads only the ids of runs with a failure.
    failures = query(
        f"""
        select {key_columns} is_after, count(distinct run_id) as failed
        from {cohorts.rows(table)} where {failed} group by all
        """,
        cohorts.parameters,
    )
    frame = frame.join(failures, [*keys, "is_after"], "left").fill_null(0)
    sums: dict[tuple[str, ...], list[_Row]] = defaultdict(lambda: [{}, {}])
    for row in frame.iter_rows(named=True):
        row["squared_sizes"] = units.squared_sizes[row["is_after"]]
        sums[tuple(row[key] for key in keys)][row["is_after"]] = row
    return sums


def _score_measures(query: Query, cohorts: Cohorts) -> Iterator[Metric]:
    """Yield a measure for each score. Only scored runs count, each once, with its mean score."""
    frame = query(
        f"""
        select agent, name, is_after, count(*), avg(value), coalesce(var_samp(value), 0),
            bool_and(value in (0, 1))
        from (
            select agent, name, is_after, run_id, avg(value) as value
            from {cohorts.rows("resolved_scores")}
            where abs(value) < 1e100 and run_id in (select run_id from internal.runs) group by all
        )
        group by all order by name
        """,
        cohorts.parameters,
    )
    pairs: dict[tuple[str | None, str], list[Sample]] = defaultdict(lambda: [Sample(0, 0.0)] * 2)
    non_binary = set()
    for agent, name, is_after, runs, mean, variance, is_binary in frame.iter_rows():
        pairs[agent, name][is_after] = Sample(runs, mean, variance)
        if not is_binary:
            non_binary.add((agent, name))
    for (agent, name), (before, after) in pairs.items():
        level, subject = ("run", {}) if agent is None else ("agent", {"agent": agent})
        yield Metric(level, subject, "score", before, after, name, (agent, name) not in non_binary)
