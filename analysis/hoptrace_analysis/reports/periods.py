"""Stretches of time: what a store covers, a period of it, and that period in even steps."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope

SECOND = 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY)
_MOST_STEPS = 45
_FEWEST_STEPS = 12
# A clock may be this far ahead before its runs are taken to be in the future.
SKEW = 5 * MINUTE
_MONDAY = 4 * DAY  # Weeks begin on one, and the epoch was a Thursday.


class StoreStats(NamedTuple):
    """Of the whole store. It changes whenever a run, a span, a price or a score does."""

    runs: int = 0
    first_ns: int = 0
    last_ns: int = 0
    spans: int = 0
    duration_s: int = 0
    microdollars: int = 0
    last_scored_ns: int = 0
    # Spans that were lost, and requests that were refused.
    incidents: int = 0
    future_runs: int = 0
    # When the latest of the other runs began.
    last_past_ns: int = 0


def store_stats(query: Query) -> StoreStats:
    found = query(
        """
        select count(*), min(run_start_ns), max(run_start_ns), sum(spans)::bigint,
            (sum(duration_ns) // 1000000000)::bigint, round(sum(cost_usd) * 1e6),
            (select max(scored_ns) from internal.scores),
            (select coalesce(sum(spans), 0) from internal.losses)
                + (select coalesce(sum(cases), 0) from internal.incidents),
            count(*) filter (run_start_ns >= $horizon),
            max(run_start_ns) filter (run_start_ns < $horizon)
        from internal.runs
        """,
        {"horizon": time.time_ns() + SKEW},
    )
    return StoreStats(*(int(value or 0) for value in found.row(0)))


def run_fingerprint(query: Query, run_id: str, start_ns: int) -> tuple[object, ...]:
    """Of one run. It changes when the run gains a span or is repriced."""
    own = "where run_id = $run and run_start_ns = $start"
    return query(
        f"""
        select (select max(last_seq) from internal.traces {own}), sum(spans), sum(cost_usd),
            (select max(scored_ns) from internal.scores {own})
        from internal.runs {own}
        """,
        {"run": run_id, "start": start_ns},
    ).row(0)


@dataclass(frozen=True, slots=True)
class TimeBuckets:
    """Even steps of time, which begin on round times in UTC."""

    start_ns: int
    width_ns: int
    count: int

    @property
    def sql(self) -> str:
        """The number of the step in which a row's run began."""
        index = f"(run_start_ns - {self.start_ns}) // {self.width_ns}"
        return f"least(greatest({index}, 0), {self.count - 1})"

    def start(self, index: int) -> int:
        return self.start_ns + index * self.width_ns


@dataclass(frozen=True, slots=True)
class Period:
    """The runs that began in it. None leaves an end open."""

    since_ns: int | None
    until_ns: int | None
    now_ns: int
    # With an open end: runs dated from then on are left out.
    horizon_ns: int | None = None

    @property
    def scope(self) -> Scope:
        ends = {"since": self.since_ns, "until": self.horizon_ns or self.until_ns}
        given = {name: ns for name, ns in ends.items() if ns is not None}
        tests = (f"run_start_ns {'>=' if name == 'since' else '<'} ${name}" for name in given)
        return Scope(" and ".join(("true", *tests)), given)

    @property
    def end_ns(self) -> int:
        return self.now_ns if self.until_ns is None else min(self.until_ns, self.now_ns)

    @property
    def previous(self) -> "Period | None":
        """As long as what has passed of this one, and just before it."""
        if self.since_ns is None or self.since_ns >= self.end_ns:
            return None
        return Period(max(2 * self.since_ns - self.end_ns, 0), self.since_ns, self.now_ns)

    def buckets(self, store: StoreStats) -> TimeBuckets:
        """Over the part of the period in which the store has runs."""
        first = max(self.since_ns or 0, store.first_ns)
        latest = store.last_past_ns if self.horizon_ns else store.last_ns
        is_live = self.until_ns is None and self.now_ns - latest < latest - first
        last = max(self.now_ns, latest) if is_live else latest
        last = max(first, last if self.until_ns is None else min(last, self.until_ns - 1))
        needed = (last - first) // (_MOST_STEPS - 1) + 1
        weeks = -(-needed // _STEPS[-1]) * _STEPS[-1]
        width = next((step for step in _STEPS if step >= needed), weeks)
        start = first - (first - _MONDAY) % width
        count = (last - start) // width + 1
        padding = min(max(_FEWEST_STEPS - count, 0), (start - (self.since_ns or 0)) // width + 1)
        return TimeBuckets(start - padding * width, width, count + padding)


def to_datetime(ns: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=ns // 1000)
