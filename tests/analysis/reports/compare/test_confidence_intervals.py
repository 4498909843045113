"""How often a comparison cries wolf, and how often it finds what is there."""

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
def test_equal_versions_are_seldom_flagged(agents, runs, shape):
    assert false_alarms(shape, agents, runs, 200 if agents == 3 else 100) <= 0.05


@pytest.mark.parametrize(("agents", "runs"), [(3, 150), (50, 200)])
def test_one_agent_that_is_a_fifth_dearer_is_found(agents, runs):
    assert finds("mild", agents, (runs, runs), 50) >= 0.9


@pytest.mark.parametrize(
    ("alpha", "freedom", "expected"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.01, 5, 4.032), (0.001, 30, 3.646), (0.05, 120, 1.980)],
)
def test_students_quantiles_are_the_tables(alpha, freedom, expected):
    assert t_quantile(alpha, freedom) == pytest.approx(expected, abs=0.001)


def test_intervals_by_hand():
    # The standard error is √(4/10 + 4/10), and t is 2.262 for 9 degrees of freedom.
    found = mean_interval(Sample(10, 5, 4), Sample(10, 8, 4), 0.05)
    assert found == pytest.approx((3 - 2.023, 3 + 2.023), abs=0.001)
    assert mean_interval(Sample(1, 5), Sample(10, 8, 4), 0.05) is None
    low, high = rate_interval(Sample(20, 0), Sample(20, 0), 0.05)
    assert -low == high > 0.1
