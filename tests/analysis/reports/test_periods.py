"""Periods and time buckets in time zones whose clocks change."""

from datetime import UTC, datetime

import duckdb
import pytest

from hoptrace_analysis.reports.periods import DAY, HOUR, Period, StoreStats
from hoptrace_analysis.reports.scope import parse_time_ns
from hoptrace_analysis.reports.time_zones import local_time_sql, parse_zone, starts_day, to_local

# Each has a change of its clocks on this day. Santiago skips midnight, and Havana repeats it.
CHANGES = [
    ("Europe/Berlin", "2025-10-26"),
    ("America/New_York", "2025-03-09"),
    ("America/Santiago", "2025-09-07"),
    ("America/Havana", "2025-11-02"),
    ("Australia/Lord_Howe", "2025-10-05"),
]


@pytest.mark.parametrize(
    ("since", "until", "now", "expected"),
    [
        ("2025-03", "2025-04", "2026-01", ("2025-02", "2025-03")),
        ("2025-01", "2025-04", "2026-01", ("2024-10", "2025-01")),
        ("2025-11", None, "2025-11-28T09:00", ("2025-10", "2025-10-28T09:00")),
        ("2025-03", "2025-04", "2025-03-31T09:00", ("2025-02", "2025-03")),
        ("2025-10-27", "2025-11-03", "2026-01", ("2025-10-20", "2025-10-27")),
        ("2025-06-02", None, "2025-06-02T09:00", ("2025-06-01T15:00", "2025-06-02")),
    ],
)
def test_the_previous_period(since, until, now, expected):
    zone = parse_zone("Europe/Berlin")
    times = (text and parse_time_ns(text, zone) for text in (since, until, now))
    previous = Period(*times, zone=zone).previous
    assert [previous.since_ns, previous.until_ns] == [parse_time_ns(t, zone) for t in expected]


def test_the_names_of_months():
    this_month = parse_time_ns(f"{datetime.now(UTC):%Y-%m}-01")
    assert parse_time_ns("this-month") == this_month
    assert Period(parse_time_ns("last-month"), this_month, this_month).months == 1


@pytest.mark.parametrize(("name", "day"), CHANGES)
def test_sql_agrees_with_the_zones_clocks(name, day):
    zone = parse_zone(name)
    first, last = (parse_time_ns(day, zone) + n * DAY for n in (-15, 15))
    buckets = Period(first, last, last, zone=zone).buckets(StoreStats(2, first, last))
    assert buckets.width_ns == DAY
    assert all(starts_day(edge, zone) for edge in buckets.edges)
    local_time = local_time_sql("run_start_ns", zone, first, last)
    instants = f"range({first}, {last}, {HOUR // 2}) instants (run_start_ns)"
    sql = f"select run_start_ns, {local_time}, {buckets.sql} from {instants}"
    for ns, local, step in duckdb.connect().sql(sql).fetchall():
        assert local == to_local(ns, zone)
        assert buckets.start(step) <= ns < buckets.start(step + 1)
