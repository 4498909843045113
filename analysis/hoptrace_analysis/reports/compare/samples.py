"""Computes each metric's mean and variance per run for both cohorts, aggregating in SQL."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare.cohorts import Cohorts
from hoptrace_analysis.reports.compare.confidence_intervals import Sample

# Above this many runs, a cohort is split into random batches, and the variance is estimated from
# the batch sums. Every run still counts, but the query avoids millions of groups.
_MAX_SINGLE_RUNS = 4096
_BATCHES = 2**9
_ROUNDING_ERROR = 1e-12  # Relative to a sum of squares.
_MAX_BATCH_IMBALANCE = 3  # Chance alone never makes a batch this many times the mean size.


class _Level(NamedTuple):
    table: str
    keys: tuple[str, ...]  # The columns that identify a subject.
    time_ns: str
    failed: str
    # SQL whose sum is a subject's number of runs. Where it is null, distinct runs must be counted.
    runs: str


_LEVELS = {
    "run": _Level("runs", (), "duration_ns", "status = 'error'", "1"),
    "agent": _Level("turns", ("agent",), "self_ns", "errors > 0", "agent_runs"),
    "handoff": _Level(
        "resolved_handoffs", ("sender", "receiver", "channel"), "wait_ns", "failed", "channel_runs"
    ),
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


def count_runs(query: Query, cohorts: Cohorts) -> tuple[int, int]:
    """Return the number of runs in each cohort, or raise an error if either is empty."""
    select = f"select is_after, count(*) from {cohorts.rows('runs')} group by all"
    counts = dict(query(select, cohorts.parameters).iter_rows())
    for is_after, label in enumerate((cohorts.before, cohorts.after)):
        if is_after not in counts:
            where = f" where {cohorts.filter}" if cohorts.filter else ""
            raise HoptraceError(f"no runs match {label!r}{where}; see `hoptrace runs`")
    return counts[False], counts[True]


def measure_cohorts(
    query: Query,
    cohorts: Cohorts,
    run_counts: tuple[int, int],
    levels: tuple[str, ...] = ("run", "agent"),
    unit: str | None = None,
) -> list[Metric]:
    """Return the cost, time and error rate of each subject at the given levels.

    Each is a mean over the runs that its subject is in. The scores come with the agents.
    """
    unit = unit or choose_unit(query, cohorts, run_counts)
    measures: list[Metric] = []
    for name in levels:
        level = _LEVELS[name]
        sums: dict[tuple[str, ...], list[_Row]] = defaultdict(lambda: [{}, {}])
        for row in _query_sums(query, cohorts, level, unit).iter_rows(named=True):
            sums[tuple(row[key] for key in level.keys)][row["is_after"]] = row
        rates = _error_rates(query, cohorts, level, sums)
        for key, pair in sums.items():
            subject = dict(zip(level.keys, key, strict=True))
            before, after = rates[key[:2]]
            has_calls = any(row.get("cost") or row.get("unpriced") for row in pair)
            if key != (NO_AGENT,) or has_calls or before.mean or after.mean:
                measures += _cost_and_time(name, subject, pair)
                measures.append(Metric(name, subject, "error_rate", before, after, is_rate=True))
    return [*measures, *_score_measures(query, cohorts)] if "agent" in levels else measures


def agent_runs(measures: list[Metric]) -> dict[str, tuple[int, int]]:
    """Return the number of runs that each agent is in, in each cohort."""
    return {
        measure.subject["agent"]: (measure.before.runs, measure.after.runs)
        for measure in measures
        if (measure.level, measure.metric) == ("agent", "cost_usd")
    }


def count_agent_runs(query: Query, cohorts: Cohorts) -> dict[str, tuple[int, int]]:
    """Return the same as `agent_runs`, without measuring anything else."""
    frame = query(
        f"""
        select agent, coalesce(sum(runs) filter (not is_after), 0)::bigint,
            coalesce(sum(runs) filter (is_after), 0)::bigint
        from (
            select agent, is_after, sum(agent_runs) as runs from {cohorts.rows("turns")}
            group by all
            union all
            select agent, is_after, count(distinct run_id) from {cohorts.rows("turns")}
            where agent_runs is null group by all
        )
        group by agent
        """,
        cohorts.parameters,
    )
    return {agent: (before, after) for agent, before, after in frame.iter_rows()}


def choose_unit(query: Query, cohorts: Cohorts, run_counts: tuple[int, int]) -> str:
    """Return SQL for a row's run or batch, whose values are summed before they are squared."""
    are_batched = [run_count > _MAX_SINGLE_RUNS for run_count in run_counts]
    batch = _choose_batch(query, cohorts) if any(are_batched) else ""
    before, after = (batch if is_batched else "hash(run_id)" for is_batched in are_batched)
    return before if before == after else f"if(is_after, {after}, {before})"


def _choose_batch(query: Query, cohorts: Cohorts) -> str:
    """Return SQL for a run's batch number.

    Start times are faster to read than ids, so they are hashed unless too many of them are equal.
    """
    by_start, by_id = (f"hash({column}) & {_BATCHES - 1}" for column in ("run_start_ns", "run_id"))
    sizes = query(
        f"""
        select max(size), sum(size)::bigint from (
            select is_after, {by_start}, count(*) as size from {cohorts.rows("runs")} group by all
        )
        group by is_after
        """,
        cohorts.parameters,
    )
    is_even = all(
        largest <= _MAX_BATCH_IMBALANCE * (runs / _BATCHES + 4) for largest, runs in sizes.rows()
    )
    return by_start if is_even else by_id


def _cost_and_time(level: str, subject: dict[str, str], pair: list[_Row]) -> Iterator[Metric]:
    before, after = pair
    yield Metric(
        level,
        subject,
        "cost_usd",
        _sample_from_sums(before, "cost"),
        _sample_from_sums(after, "cost"),
        unpriced=(before.get("unpriced", 0), after.get("unpriced", 0)),
        max_cost_usd=max(row.get("max_cost") or 0.0 for row in pair),
    )
    yield Metric(
        level,
        subject,
        "time_s",
        _sample_from_sums(before, "time"),
        _sample_from_sums(after, "time"),
    )


def _sample_from_sums(row: _Row, name: str) -> Sample:
    if not (runs := row.get("runs")):
        return Sample(0, 0.0)
    mean, squares = row[name] / runs, row[f"{name}_squared"]
    deviations = squares - 2 * mean * row[f"{name}_by_size"] + mean**2 * row["squared_sizes"]
    if deviations < _ROUNDING_ERROR * squares:
        return Sample(runs, mean)
    return Sample(runs, mean, deviations / (runs - row["squared_sizes"] / runs or 1))


def _query_sums(query: Query, cohorts: Cohorts, level: _Level, unit: str) -> pl.DataFrame:
    """Return the sums over the units, for each subject and cohort."""
    keys = ", ".join((*level.keys, "is_after"))
    sums = f"""
        coalesce(sum(cost_usd), 0) as cost, coalesce(sum({level.time_ns}), 0) / 1e9 as time,
        sum(unpriced_calls) as unpriced, max(cost_usd) as max_cost
    """
    moments = (
        f"sum({name}) as {name}, sum({name} * {name}) as {name}_squared, "
        f"sum({name} * size) as {name}_by_size"
        for name in ("cost", "time")
    )
    # Handoffs that have a count were all received, so they need no resolving.
    counted = cohorts.rows(level.table.removeprefix("resolved_"))
    is_paired = "channel" in level.keys
    return query(
        f"""
        with parts as (
            select {keys}, {unit} as unit, sum({level.runs}) as size,
                {"sum(pair_runs)" if is_paired else "0"} as pair_runs, {sums}
            from {counted} where {level.runs} is not null group by all
            union all
            select {keys}, {unit}, count(distinct run_id), 0, {sums}
            from {cohorts.rows(level.table)} where {level.runs} is null group by all
        ), units as (
            select {keys}, unit, sum(size) as size, sum(pair_runs) as pair_runs, sum(cost) as cost,
                sum(time) as time, sum(unpriced) as unpriced, max(max_cost) as max_cost
            from parts group by all
        )
        select {keys}, sum(size)::bigint as runs, sum(size * size)::double as squared_sizes,
            sum(pair_runs)::bigint as pair_runs, {", ".join(moments)},
            sum(unpriced)::bigint as unpriced, max(max_cost) as max_cost
        from units group by all
        """,
        cohorts.parameters,
    )


def _error_rates(
    query: Query, cohorts: Cohorts, level: _Level, sums: dict[tuple[str, ...], list[_Row]]
) -> dict[tuple[str, ...], list[Sample]]:
    """Return the share of each subject's runs in which it failed.

    A failure can change a handoff's channel, so the rate is that of its sender and receiver.
    """

    def count_distinct_runs(condition: str) -> Counter[tuple[Any, ...]]:
        keys = ", ".join((*level.keys[:2], "is_after"))
        rows = f"from {cohorts.rows(level.table)} where {condition}"
        frame = query(
            f"select {keys}, count(distinct run_id) {rows} group by all", cohorts.parameters
        )
        return Counter({row[:-1]: row[-1] for row in frame.iter_rows()})

    is_paired = "channel" in level.keys
    runs = count_distinct_runs("pair_runs is null") if is_paired else Counter()
    for key, pair in sums.items():
        for is_after, row in enumerate(pair):
            runs[*key[:2], is_after] += row.get("pair_runs" if is_paired else "runs", 0)
    failures = count_distinct_runs(level.failed)
    return {
        key[:2]: [
            Sample(runs[each], min(failures[each] / (runs[each] or 1), 1))
            for each in ((*key[:2], False), (*key[:2], True))
        ]
        for key in sums
    }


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
