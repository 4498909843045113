"""The time buckets that charts are drawn over."""

from hypothesis import given
from hypothesis import strategies as st

from hoptrace_analysis.reports.periods import DAY, Period, StoreStats
from support.literal import ORIGIN_NS


@given(st.lists(st.integers(0, 4000 * DAY), min_size=3, max_size=3).map(sorted), st.booleans())
def test_a_charts_buckets_are_few_and_cover_every_run(times, is_bounded):
    first, last, now = (ORIGIN_NS + offset for offset in times)
    period = Period(first if is_bounded else None, None, now)
    buckets = period.buckets(StoreStats(2, first, last))
    assert buckets.start_ns <= first <= last < buckets.start(buckets.count)
    assert buckets.count <= 46
