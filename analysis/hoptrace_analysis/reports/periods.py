"""Time ranges: a store's extent, a selected period, and its time buckets."""

import time
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import NamedTuple

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.time_zones import (
    lookup_sql,
    midnight,
    month_start,
    starts_day,
    starts_month,
    to_local,
    to_ns,
)
from hoptrace_analysis.reports.time_zones import to_datetime as to_datetime

SECOND_NS = 10**9
MINUTE, HOUR, DAY = 60 * SECOND_NS, 3600 * SECOND_NS, 86_400 * SECOND_NS
MONTH = 30 * DAY  # It stands for a calendar month, as the width of a bucket.
_BUCKET_WIDTHS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY)
_MAX_BUCKETS = 45
_MIN_BUCKETS = 12
# How far ahead a host's clock may be before its runs count as being in the future.
MAX_CLOCK_SKEW_NS = 5 * MINUTE
_MONDAY = datetime(1970, 1, 5)  # Weekly buckets start on a Monday.


class StoreStats(NamedTuple):
    """Totals for the whole store. They change whenever a run, span, score or setting changes."""

    runs: int = 0
    first_ns: int = 0
    last_ns: int = 0
    spans: int = 0
    duration_s: int = 0
    microdollars: int = 0
    scores_checksum: int = 0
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
            (select bit_xor(scored_ns) from internal.scores),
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
            (select bit_xor(scored_ns) from internal.scores {of_run}),
            (select hash(text) from internal.findings_file)
        from internal.runs {of_run}
        """,
        {"run": run_id, "start": start_ns},
    ).row(0)


@dataclass(frozen=True, slots=True)
class TimeBuckets:
    """Consecutive time buckets that start at round local times.

    `width_ns` is their usual width. A day on which the clocks change is longer or shorter.
    """

    edges: tuple[int, ...]  # The start of each, and the end of the last.
    width_ns: int
    zone: tzinfo = UTC

    @classmethod
    def of_calendar(cls, unit: str, first: date, last: date, zone: tzinfo) -> "TimeBuckets":
        """A bucket for each day, week or month. `first` and `last` are days on which one starts."""
        start = datetime(first.year, first.month, first.day)
        if unit == "month":
            months = (last.year - first.year) * 12 + last.month - first.month
            edges = (to_ns(month_start(start, n), zone) for n in range(months + 2))
            return cls(tuple(edges), MONTH, zone)
        days = 7 if unit == "week" else 1
        offsets = range(0, (last - first).days + days + 1, days)
        return cls(tuple(to_ns(start + timedelta(n), zone) for n in offsets), days * DAY, zone)

    @property
    def start_ns(self) -> int:
        return self.edges[0]

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    @property
    def sql(self) -> str:
        """A SQL expression for the index of the bucket in which a row's run started."""
        if any(end - start != self.width_ns for start, end in pairwise(self.edges)):
            return lookup_sql("run_start_ns", self.edges[1:-1], range(self.count))
        index = f"(run_start_ns - {self.start_ns}) // {self.width_ns}"
        return f"least(greatest({index}, 0), {self.count - 1})"

    def start(self, index: int) -> int:
        return self.edges[index]


@dataclass(frozen=True, slots=True)
class Period:
    """A time range that selects runs by their start. A bound of None leaves that end open."""

    since_ns: int | None
    until_ns: int | None
    now_ns: int
    # In an open-ended period, runs that start at or after this time are left out.
    horizon_ns: int | None = None
    zone: tzinfo = UTC  # Its days and months are those of this zone.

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
    def months(self) -> int:
        """How many whole calendar months it is, or 0. The current month so far counts as one."""
        if self.since_ns is None or not starts_month(self.since_ns, self.zone):
            return 0
        first = to_local(self.since_ns, self.zone)
        if self.until_ns is None:
            return int(month_start(first) == month_start(to_local(self.now_ns, self.zone)))
        end = to_local(self.until_ns, self.zone)
        months = (end.year - first.year) * 12 + end.month - first.month
        return months if starts_month(self.until_ns, self.zone) else 0

    @property
    def previous(self) -> "Period | None":
        """The period just before this one, as long as the part of this one that has elapsed.

        Calendar months follow calendar months, and a month so far the same part of the one before.
        """
        if self.since_ns is None or self.since_ns >= self.end_ns:
            return None
        since_ns, until_ns = self.step(-1)
        if self.end_ns != self.until_ns and self.months:
            elapsed = to_local(self.end_ns, self.zone) - midnight(self.since_ns, self.zone)
            until_ns = min(to_ns(midnight(since_ns, self.zone) + elapsed, self.zone), until_ns)
        elif self.end_ns != self.until_ns:
            since_ns = max(2 * self.since_ns - self.end_ns, 0)
        return Period(since_ns, until_ns, self.now_ns, zone=self.zone)

    def step(self, direction: int) -> tuple[int, int]:
        """The ends of the period before (-1) or after (1), by whole months or days if it can."""
        since, zone = self.since_ns or 0, self.zone
        first = midnight(since, zone)
        if months := self.months:
            ends = [month_start(first, n * months) for n in (direction, direction + 1)]
        elif self.until_ns and starts_day(since, zone) and starts_day(self.until_ns, zone):
            length = midnight(self.until_ns, zone) - first
            ends = [first + n * length for n in (direction, direction + 1)]
        else:
            start = since + direction * (self.end_ns - since)
            return max(start, 0), start + self.end_ns - since
        return to_ns(ends[0], zone), to_ns(ends[1], zone)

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
        local, length = to_local(first, self.zone), timedelta(microseconds=width // 1000)
        into_bucket = (local - _MONDAY) % length

        def edge(n: int) -> int:
            if width > HOUR:
                return to_ns(local - into_bucket + n * length, self.zone)
            # The hour that the clocks repeat has buckets of its own.
            return (
                first - first % 1000 - into_bucket // timedelta(microseconds=1) * 1000 + n * width
            )

        count = next((n for n in range(1, _MAX_BUCKETS + 2) if edge(n) > last), _MAX_BUCKETS + 1)
        padding = min(max(_MIN_BUCKETS - count, 0), (edge(0) - (self.since_ns or 0)) // width + 1)
        return TimeBuckets(tuple(map(edge, range(-padding, count + 1))), width, self.zone)
