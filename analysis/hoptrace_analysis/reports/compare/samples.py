"""Each figure's mean and variance per run, on both sides of a comparison, summed up in SQL."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare.cohorts import Cohorts
from hoptrace_analysis.reports.compare.confidence_intervals import Sample

# More runs than this are dealt into batches at random, and the variance is found from the batches'
# sums. Every run still counts, and millions of groups are saved.
_MAX_SINGLE_RUNS = 4096
_BATCHES = 2**9
_UNEVEN = 3  # Chance makes no batch this many times too large.
# For each level: its table, the columns that name a subject, its time, and whether it failed.
_LEVELS = {
    "run": ("runs", (), "duration_ns", "status = 'error'"),
    "agent": ("turns", ("agent",), "self_ns", "errors > 0"),
    "handoff": ("booked_handoffs", ("sender", "receiver", "channel"), "wait_ns", "failed"),
}
_Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Measure:
    level: str
    subject: dict[str, str]
    metric: str
    before: Sample
    after: Sample
    score: str | None = None
    is_rate: bool = False
    unpriced: tuple[int, int] = (0, 0)
    dearest_usd: float = 0.0  # No priced call in it cost more.


class _Units(NamedTuple):
    """What is summed before it is squared: a run, or a batch of runs."""

    key: str  # In SQL, as is how many runs a `unit` has.
    size: str
    crowding: list[int]  # For each side, the sum of the sizes' squares.


def sizes(query: Query, sides: Cohorts) -> tuple[int, int]:
    select = f"select is_after, count(*) from {sides.rows('runs')} group by all"
    found = dict(query(select, sides.parameters).iter_rows())
    for is_after, label in enumerate((sides.before, sides.after)):
        if is_after not in found:
            raise HoptraceError(f"one side has no runs ({label}); `hoptrace runs` lists them")
    return found[False], found[True]


def measures(
    query: Query, sides: Cohorts, runs: tuple[int, int], levels: tuple[str, ...] = tuple(_LEVELS)
) -> list[Measure]:
    """A run in which an agent or a handoff has no part counts as zero, so their costs add up."""
    units = _units(query, sides, runs)
    found: list[Measure] = []
    for level in levels:
        for key, pair in _sums(query, sides, level, units).items():
            subject = dict(zip(_LEVELS[level][1], key, strict=True))
            is_idle = not any(row.get(x) for row in pair for x in ("cost", "unpriced", "failed"))
            if key != (NO_AGENT,) or not is_idle:
                found += _of_subject(level, subject, pair, runs)
    return [*found, *_scores(query, sides)]


def _units(query: Query, sides: Cohorts, runs: tuple[int, int]) -> _Units:
    are_batched = [n > _MAX_SINGLE_RUNS for n in runs]
    batch, sizes = _batches(query, sides) if any(are_batched) else ("", [[], []])
    keys = [batch if each else "hash(run_id)" for each in are_batched]
    size_of = [
        f"{each}[unit::bigint + 1]" if b else "1"
        for each, b in zip(sizes, are_batched, strict=True)
    ]
    crowding = [
        sum(size**2 for size in each) if is_batched else n
        for each, is_batched, n in zip(sizes, are_batched, runs, strict=True)
    ]
    return _Units(_by_side(keys), _by_side(size_of), crowding)


def _batches(query: Query, sides: Cohorts) -> tuple[str, list[list[int]]]:
    """A run's batch in SQL, and each side's sizes. Starts are quicker to read, if they differ."""
    for column in ("run_start_ns", "run_id"):
        batch = f"hash({column}) & {_BATCHES - 1}"
        sizes = [[0] * _BATCHES, [0] * _BATCHES]
        select = f"select is_after, {batch}, count(*) from {sides.rows('runs')} group by all"
        for is_after, number, size in query(select, sides.parameters).iter_rows():
            sizes[is_after][number] = size
        if all(max(each) <= _UNEVEN * (sum(each) / _BATCHES + 4) for each in sizes):
            break
    return batch, sizes


def _by_side(sql: list[str]) -> str:
    return sql[0] if sql[0] == sql[1] else f"if(is_after, {sql[1]}, {sql[0]})"


def _of_subject(
    level: str, subject: dict[str, str], pair: list[_Row], runs: tuple[int, int]
) -> Iterator[Measure]:
    def both(name: str) -> tuple[Sample, Sample]:
        return _sample(pair[0], name, runs[0]), _sample(pair[1], name, runs[1])

    unpriced = pair[0].get("unpriced", 0), pair[1].get("unpriced", 0)
    dearest = max(row.get("dearest") or 0.0 for row in pair)
    yield Measure(level, subject, "cost_usd", *both("cost"), unpriced=unpriced, dearest_usd=dearest)
    yield Measure(level, subject, "time_s", *both("time"))
    before, after = (Sample(n, row.get("failed", 0) / n) for row, n in zip(pair, runs, strict=True))
    yield Measure(level, subject, "error_rate", before, after, is_rate=True)


def _sample(row: _Row, name: str, runs: int) -> Sample:
    if not row:
        return Sample(runs, 0.0)
    mean = row[name] / runs
    spread = row[f"{name}_squared"] - 2 * mean * row[f"{name}_by_size"] + mean**2 * row["crowding"]
    return Sample(runs, mean, max(spread, 0) / (runs - row["crowding"] / runs or 1))


def _sums(
    query: Query, sides: Cohorts, level: str, units: _Units
) -> dict[tuple[str, ...], list[_Row]]:
    """For each subject and side, the sums over its units."""
    table, keys, time_ns, failed = _LEVELS[level]
    named = "".join(f"{key}, " for key in keys)
    moments = (
        f"sum({x}) as {x}, sum({x} * {x}) as {x}_squared, sum({x} * size) as {x}_by_size"
        for x in ("cost", "time")
    )
    frame = query(
        f"""
        with units as (
            select {named} is_after, {units.key} as unit, coalesce(sum(cost_usd), 0) as cost,
                coalesce(sum({time_ns}), 0) / 1e9 as time, sum(unpriced_calls) as unpriced,
                max(cost_usd) as dearest
            from {sides.rows(table)} group by all
        )
        select {named} is_after, {", ".join(moments)}, sum(unpriced)::bigint as unpriced,
            max(dearest) as dearest
        from (select *, {units.size} as size from units) group by all
        """,
        sides.parameters,
    )
    # Apart, so that only the ids of runs with a failure are read.
    failures = query(
        f"""
        select {named} is_after, count(distinct run_id) as failed
        from {sides.rows(table)} where {failed} group by all
        """,
        sides.parameters,
    )
    frame = frame.join(failures, [*keys, "is_after"], "left").fill_null(0)
    sums: dict[tuple[str, ...], list[_Row]] = defaultdict(lambda: [{}, {}])
    for row in frame.iter_rows(named=True):
        row["crowding"] = units.crowding[row["is_after"]]
        sums[tuple(row[key] for key in keys)][row["is_after"]] = row
    return sums


def _scores(query: Query, sides: Cohorts) -> Iterator[Measure]:
    """Only scored runs count, and each once, by the mean of its scores."""
    frame = query(
        f"""
        select agent, name, is_after, count(*), avg(value), coalesce(var_samp(value), 0),
            bool_and(value in (0, 1))
        from (
            select agent, name, is_after, run_id, avg(value) as value
            from {sides.rows("booked_scores")}
            where abs(value) < 1e100 and run_id in (select run_id from internal.runs) group by all
        )
        group by all order by name
        """,
        sides.parameters,
    )
    pairs: dict[tuple[str | None, str], list[Sample]] = defaultdict(lambda: [Sample(0, 0.0)] * 2)
    graded = set()
    for agent, name, is_after, runs, mean, variance, is_binary in frame.iter_rows():
        pairs[agent, name][is_after] = Sample(runs, mean, variance)
        if not is_binary:
            graded.add((agent, name))
    for (agent, name), (before, after) in pairs.items():
        level, subject = ("run", {}) if agent is None else ("agent", {"agent": agent})
        yield Measure(level, subject, "score", before, after, name, (agent, name) not in graded)
