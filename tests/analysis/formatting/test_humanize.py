"""Formatting of costs and durations."""

import pytest

from hoptrace_analysis.formatting import humanize


@pytest.mark.parametrize(
    ("usd", "shown"),
    [
        (None, "?"),
        (0, "$0"),
        (-7.9e-11, "$0"),
        (-0.0123, "-$0.0123"),
        (1.5e-6, "$0.00000150"),
        (0.0123, "$0.0123"),
        (0.9999, "$1.00"),
        (1234.5, "$1,234.50"),
    ],
)
def test_money(usd, shown):
    assert humanize.money(usd) == shown


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (0.0012, "1.2 ms"),
        (0.9996, "1.00 s"),
        (12.34, "12.3 s"),
        (119.6, "2m 00s"),
        (7500, "2h 05m"),
        (1458 * 3600 + 19 * 60, "60d 18h"),
    ],
)
def test_duration(seconds, shown):
    assert humanize.duration(seconds) == shown
