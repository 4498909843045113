"""Confidence intervals for the difference between two samples of runs.

Costs are skewed, and samples may be small, unequal in size or constant, so every choice here is
conservative. `alpha` is the probability that an interval misses the true difference.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

# Above this, the t quantiles barely change and take longer to compute.
_MAX_DEGREES_OF_FREEDOM = 250


class Sample(NamedTuple):
    runs: int
    mean: float
    variance: float = 0.0


def mean_interval(a: Sample, b: Sample, alpha: float) -> tuple[float, float] | None:
    """Return Student's t interval for `b.mean - a.mean`, or None if a sample has under two runs.

    It uses the larger of Welch's and the pooled standard error. Welch's alone is too narrow when a
    small sample has no value from the tail, and the pooled one is too narrow when it has one.
    """
    degrees_of_freedom = min(a.runs, b.runs) - 1
    if degrees_of_freedom < 1:
        return None
    welch = a.variance / a.runs + b.variance / b.runs
    pooled = ((a.runs - 1) * a.variance + (b.runs - 1) * b.variance) / (a.runs + b.runs - 2)
    standard_error = math.sqrt(max(welch, pooled * (1 / a.runs + 1 / b.runs)))
    margin = t_quantile(alpha, min(degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM)) * standard_error
    return b.mean - a.mean - margin, b.mean - a.mean + margin


def rate_interval(a: Sample, b: Sample, alpha: float) -> tuple[float, float]:
    """Return the Agresti-Caffo interval for a difference in rates.

    It has a non-zero width even if nothing has failed yet.
    """
    z = NormalDist().inv_cdf(1 - alpha / 2)
    pseudo_count = z * z / 4
    sizes = [sample.runs + 2 * pseudo_count for sample in (a, b)]
    rates = [
        (sample.mean * sample.runs + pseudo_count) / size
        for sample, size in zip((a, b), sizes, strict=True)
    ]
    margin = z * math.sqrt(sum(p * (1 - p) / n for p, n in zip(rates, sizes, strict=True)))
    centre, observed = rates[1] - rates[0], b.mean - a.mean
    return max(min(centre - margin, observed), -1), min(max(centre + margin, observed), 1)


def has_enough_runs(runs_a: int, runs_b: int, alpha: float) -> bool:
    """Return whether samples of these sizes could show a significant change at all.

    With only a few runs, chance alone may put all the low values in one sample.
    """
    log_orderings = (
        math.lgamma(runs_a + runs_b + 1) - math.lgamma(runs_a + 1) - math.lgamma(runs_b + 1)
    )
    return min(runs_a, runs_b) > 1 and log_orderings >= math.log(2 / alpha)


@lru_cache(maxsize=1024)
def t_quantile(alpha: float, degrees_of_freedom: int) -> float:
    """Return the value that |t| exceeds with probability `alpha`, found by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (
            (angle, high)
            if _probability_within(angle, degrees_of_freedom) < 1 - alpha
            else (low, angle)
        )
    return math.sqrt(degrees_of_freedom) * math.tan(high)


def _probability_within(angle: float, degrees_of_freedom: int) -> float:
    """Return the probability that |t| is below √degrees_of_freedom · tan(angle).

    For an integer number of degrees of freedom, this is a finite sum.
    """
    is_odd = degrees_of_freedom % 2
    cosine = math.cos(angle)
    term, total = cosine**is_odd, 0.0
    for power in range(is_odd, degrees_of_freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if is_odd else total
