"""Confidence intervals for the difference between two samples of runs.

Costs are skewed, and samples may be small, lopsided or constant, so each choice here is the
cautious one. `alpha` is the chance that an interval misses.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

# Beyond this the quantiles hardly move, and take longer to find.
_MAX_FREEDOM = 250


class Sample(NamedTuple):
    runs: int
    mean: float
    variance: float = 0.0


def mean_interval(a: Sample, b: Sample, alpha: float) -> tuple[float, float] | None:
    """Student's interval, with the larger of Welch's and the pooled standard error.

    Welch's alone trusts a small sample that has missed the tail, and the pooled alone one that has
    hit it.
    """
    freedom = min(a.runs, b.runs) - 1
    if freedom < 1:
        return None
    welch = a.variance / a.runs + b.variance / b.runs
    pooled = ((a.runs - 1) * a.variance + (b.runs - 1) * b.variance) / (a.runs + b.runs - 2)
    error = math.sqrt(max(welch, pooled * (1 / a.runs + 1 / b.runs)))
    margin = t_quantile(alpha, min(freedom, _MAX_FREEDOM)) * error
    return b.mean - a.mean - margin, b.mean - a.mean + margin


def rate_interval(a: Sample, b: Sample, alpha: float) -> tuple[float, float]:
    """Agresti and Caffo's interval, which is not empty where nothing has failed yet."""
    z = NormalDist().inv_cdf(1 - alpha / 2)
    added = z * z / 4
    sizes = [each.runs + 2 * added for each in (a, b)]
    rates = [(s.mean * s.runs + added) / size for s, size in zip((a, b), sizes, strict=True)]
    margin = z * math.sqrt(sum(p * (1 - p) / n for p, n in zip(rates, sizes, strict=True)))
    centre, seen = rates[1] - rates[0], b.mean - a.mean
    return max(min(centre - margin, seen), -1), min(max(centre + margin, seen), 1)


def are_enough(a: int, b: int, alpha: float) -> bool:
    """Whether so many runs could show a change: chance alone may sort a few into low and high."""
    log_orders = math.lgamma(a + b + 1) - math.lgamma(a + 1) - math.lgamma(b + 1)
    return min(a, b) > 1 and log_orders >= math.log(2 / alpha)


@lru_cache(maxsize=1024)
def t_quantile(alpha: float, freedom: int) -> float:
    """The size that Student's t exceeds with a chance of `alpha`."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 1 - alpha else (low, angle)
    return math.sqrt(freedom) * math.tan(high)


def _within(angle: float, freedom: int) -> float:
    """The chance that |t| is below √freedom · tan(angle). For whole degrees it is a finite sum."""
    is_odd = freedom % 2
    cosine = math.cos(angle)
    term, total = cosine**is_odd, 0.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if is_odd else total
