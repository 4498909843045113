"""Time ranges for the dashboards: a store's extent, a selected period, and its time buckets."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope

SECOND_NS = 10**9
MINUTE, HOUR, DAY = 60 * SECOND_NS, 3600 * SECOND_NS, 86_400 * SECOND_NS
_BUCKET_WIDTHS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY)
_MAX_BUCKETS = 45
_MIN_BUCKETS = 12
# How far ahead a host's clock may be before its runs count as being in the future.
MAX_CLOCK_SKEW_NS = 5 * MINUTE
_MONDAY = 4 * DAY  # Weekly buckets start on a Monday, and the epoch was a Thursday.


class StoreStats(NamedTuple):
    """Totals for the whole store. They change whenever a run, span, score or setting changes."""

    runs: int = 0
    first_ns: int = 0
    last_ns: int = 0
    spans: int = 0
    duration_s: int = 0
    microdollars: int = 0
    last_scored_ns: int = 0
    # The number of lost spans and of incidents, such as rejected requests.
    incidents: int = 0
    future_runs: int = 0
    # The start of the latest run that is not in the future.
    last_past_ns: int = 0
    # The number of traces that are not runs. It is counted only while there are no runs.
    other_traces: int = 0
    findings_file_hash: int = 0


def store_stats(query: Query) -> StoreStats:
    result = query(
        """
        select count(*), min(run_start_ns), max(run_start_ns), sum(spans)::bigint,
            (sum(duration_ns) // 1000000000)::bigint, round(sum(cost_usd) * 1e6),
            (select max(scored_ns) from internal.scores),
            (select coalesce(sum(spans), 0) from internal.losses)
                + (select coalesce(sum(cases), 0) from internal.incidents),
            count(*) filter (run_start_ns >= $horizon),
            max(run_start_ns) filter (run_start_ns < $horizon),
            if(count(*) = 0, (select count(*) from internal.other_traces), 0),
            (select hash(text) from internal.findings_file)
        from internal.runs
        """,
        {"horizon": time.time_ns() + MAX_CLOCK_SKEW_NS},
    )
    return StoreStats(*(int(value or 0) for value in result.row(0)))


def run_fingerprint(query: Query, run_id: str, start_ns: int) -> tuple[object, ...]:
    """Return a value that changes when the run gains a span or a score, or settings change it."""
    of_run = "where run_id = $run and run_start_ns = $start"
    return query(
        f"""
        select (select max(last_seq) from internal.traces {of_run}), sum(spans), sum(cost_usd),
            (select max(scored_ns) from internal.scores {of_run}),
            (select hash(text) from internal.findings_file)
        from internal.runs {of_run}
        """,
        {"run": run_id, "start": start_ns},
    ).row(0)


@dataclass(frozen=True, slots=True)
class TimeBuckets:
    """Consecutive time buckets of equal width, aligned to round times in UTC."""

    start_ns: int
    width_ns: int
    count: int

    @property
    def sql(self) -> str:
        """A SQL expression for the index of the bucket in which a row's run started."""
        index = f"(run_start_ns - {self.start_ns}) // {self.width_ns}"
        return f"least(greatest({index}, 0), {self.count - 1})"

    def start(self, index: int) -> int:
        return self.start_ns + index * self.width_ns


@dataclass(frozen=True, slots=True)
class Period:
    """A time range that selects runs by their start. A bound of None leaves that end open."""

    since_ns: int | None
    until_ns: int | None
    now_ns: int
    # In an open-ended period, runs that start at or after this time are left out.
    horizon_ns: int | None = None

    @property
    def scope(self) -> Scope:
        limits = {"since": self.since_ns, "until": self.horizon_ns or self.until_ns}
        bounds = {name: ns for name, ns in limits.items() if ns is not None}
        conditions = (f"run_start_ns {'>=' if name == 'since' else '<'} ${name}" for name in bounds)
        return Scope(" and ".join(("true", *conditions)), bounds)

    @property
    def end_ns(self) -> int:
        return self.now_ns if self.until_ns is None else min(self.until_ns, self.now_ns)

    @property
    def previous(self) -> "Period | None":
        """The period just before this one, as long as the part of this one that has elapsed."""
        if self.since_ns is None or self.since_ns >= self.end_ns:
            return None
        return Period(max(2 * self.since_ns - self.end_ns, 0), self.since_ns, self.now_ns)

    def buckets(self, store: StoreStats) -> TimeBuckets:
        """Divide the part of the period in which the store has runs into buckets."""
        first = max(self.since_ns or 0, store.first_ns)
        latest = store.last_past_ns if self.horizon_ns else store.last_ns
        is_live = self.until_ns is None and self.now_ns - latest < latest - first
        last = max(self.now_ns, latest) if is_live else latest
        last = max(first, last if self.until_ns is None else min(last, self.until_ns - 1))
        min_width = (last - first) // (_MAX_BUCKETS - 1) + 1
        weeks = -(-min_width // _BUCKET_WIDTHS[-1]) * _BUCKET_WIDTHS[-1]
        width = next((candidate for candidate in _BUCKET_WIDTHS if candidate >= min_width), weeks)
        start = first - (first - _MONDAY) % width
        count = (last - start) // width + 1
        padding = min(max(_MIN_BUCKETS - count, 0), (start - (self.since_ns or 0)) // width + 1)
        return TimeBuckets(start - padding * width, width, count + padding)


def to_datetime(ns: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=ns // 1000)
