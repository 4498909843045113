"""A comparison's false positive rate and power, and the intervals behind them."""

import pytest

from comparisons import SHAPES, false_alarms, finds
from hoptrace_analysis.reports.compare.confidence_intervals import (
    Sample,
    mean_interval,
    rate_interval,
    t_quantile,
)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("runs", [(10, 10), (300, 10), (200, 200)], ids=str)
@pytest.mark.parametrize("agents", [3, 50])
@pytest.mark.slow
def test_identical_versions_are_rarely_flagged(agents, runs, shape):
    assert false_alarms(shape, agents, runs, 200 if agents == 3 else 100) <= 0.05


@pytest.mark.parametrize(("agents", "runs"), [(3, 150), (50, 200)])
def test_a_20_percent_cost_rise_in_one_agent_is_detected(agents, runs):
    assert finds("mild", agents, (runs, runs), 50) >= 0.9


@pytest.mark.parametrize(
    ("alpha", "degrees_of_freedom", "expected"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.01, 5, 4.032), (0.001, 30, 3.646), (0.05, 120, 1.980)],
)
def test_t_quantiles_match_published_tables(alpha, degrees_of_freedom, expected):
    assert t_quantile(alpha, degrees_of_freedom) == pytest.approx(expected, abs=0.001)


def test_intervals_match_worked_examples():
    # The standard error is √(4/10 + 4/10), and t is 2.262 for 9 degrees of freedom.
    interval = mean_interval(Sample(10, 5, 4), Sample(10, 8, 4), 0.05)
    assert interval == pytest.approx((3 - 2.023, 3 + 2.023), abs=0.001)
    assert mean_interval(Sample(1, 5), Sample(10, 8, 4), 0.05) is None
    low, high = rate_interval(Sample(20, 0), Sample(20, 0), 0.05)
    assert -low == high > 0.1
