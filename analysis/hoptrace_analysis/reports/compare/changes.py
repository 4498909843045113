"""Each figure's change between two sides, with its interval and a verdict."""

from collections import Counter
from typing import Any

import polars as pl

from hoptrace_analysis.findings.scores import is_lower_better
from hoptrace_analysis.reports.compare import confidence_intervals
from hoptrace_analysis.reports.compare.samples import Measure

SIGNIFICANT = ("worse", "better")
_LEVELS = ("run", "agent", "handoff")
# The chance that any interval misses. It leaves room under 5% for what they only approximate.
_ALPHA = 0.03
# How it is shared out, by level and by whether the figure is a cost; within those, equally.
# Costs come first, but a handoff's cost mostly repeats its receiver's.
_WEIGHTS = {
    ("run", True): 4,
    ("run", False): 3,
    ("agent", True): 6,
    ("agent", False): 4,
    ("handoff", True): 1,
    ("handoff", False): 2,
}
_METRICS = ("cost_usd", "time_s", "error_rate", "score")
# A change that is surely there may still be too small to mention.
_LEAST_SHARE = 0.01
_LEAST_SECONDS = 0.001
# With more unpriced calls for each run than this, nothing bounds what they cost.
_FEW_UNPRICED = 0.05
_TEXTS = ("level", "subject", "agent", "sender", "receiver", "channel", "metric", "score")
_COLUMNS = {
    **dict.fromkeys(_TEXTS, pl.String),
    **dict.fromkeys(("before", "after", "change", "low", "high", "relative"), pl.Float64),
    **dict.fromkeys(("runs_before", "runs_after", "unpriced_before", "unpriced_after"), pl.Int64),
    "verdict": pl.String,
}


def changes(measures: list[Measure]) -> pl.DataFrame:
    """The run, then agents, then handoffs; within a level, the largest change in cost first."""
    # A figure that is zero throughout cannot be flagged, and so needs no share.
    tested = Counter(_family(m) for m in measures if m.before.mean or m.after.mean)
    whole = sum(_WEIGHTS[family] for family in set(map(_family, measures)))
    moved = {
        (m.level, _subject(m)): abs(round(m.after.mean - m.before.mean, 12))
        for m in measures
        if m.metric == "cost_usd"
    }

    def place(m: Measure) -> tuple[Any, ...]:
        size = moved.get((m.level, _subject(m)), 0)
        return _LEVELS.index(m.level), -size, _subject(m), _METRICS.index(m.metric)

    def alpha(m: Measure) -> float:
        return _ALPHA * _WEIGHTS[_family(m)] / whole / (tested[_family(m)] or 1)

    return pl.DataFrame([_row(m, alpha(m)) for m in sorted(measures, key=place)], _COLUMNS)


def _family(measure: Measure) -> tuple[str, bool]:
    return measure.level, measure.metric == "cost_usd"


def _subject(measure: Measure) -> str:
    if measure.level == "handoff":
        return "{sender} → {receiver} ({channel})".format_map(measure.subject)
    return measure.subject.get("agent", "run")


def _row(measure: Measure, alpha: float) -> dict[str, Any]:
    before, after = (
        side.mean if side.runs and (side.mean or not unpriced) else None
        for side, unpriced in zip((measure.before, measure.after), measure.unpriced, strict=True)
    )
    change, low, high, verdict = _judged(measure, alpha)
    figures = {"before": before, "after": after, "change": change, "low": low, "high": high}
    figures["relative"] = change / abs(before) if before and change is not None else None
    return {
        "level": measure.level,
        "subject": _subject(measure),
        **measure.subject,
        "metric": measure.metric,
        "score": measure.score,
        **{name: x if x is None else round(x, 12) + 0.0 for name, x in figures.items()},
        "runs_before": measure.before.runs,
        "runs_after": measure.after.runs,
        "unpriced_before": measure.unpriced[0],
        "unpriced_after": measure.unpriced[1],
        "verdict": verdict,
    }


def _judged(measure: Measure, alpha: float) -> tuple[float | None, float | None, float | None, str]:
    a, b = measure.before, measure.after
    if not a.runs or not b.runs:
        return None, None, None, "too few runs"
    change = b.mean - a.mean
    interval = (
        confidence_intervals.rate_interval
        if measure.is_rate
        else confidence_intervals.mean_interval
    )
    low, high = interval(a, b, alpha) or (None, None)
    may_be_lower, may_be_higher = _unpriced_allowances(measure)
    low = None if low is None or may_be_lower is None else low - may_be_lower
    high = None if high is None or may_be_higher is None else high + may_be_higher
    are_enough = confidence_intervals.are_enough(a.runs, b.runs, alpha)
    least = max(_LEAST_SHARE * abs(a.mean), _LEAST_SECONDS if measure.metric == "time_s" else 0)
    has_risen, has_fallen = low is not None and low > 0, high is not None and high < 0
    if are_enough and (has_risen or has_fallen) and abs(change) > least:
        is_more_better = measure.score is not None and not is_lower_better(measure.score)
        return change, low, high, "better" if has_risen == is_more_better else "worse"
    # Not even its sign is known, or a fall may be no more than calls that have lost their price.
    is_open = may_be_lower is None or may_be_higher is None
    if is_open or (change < 0 and measure.unpriced[1] and -change <= (may_be_higher or 0)):
        return None, low, high, "unpriced"
    return change, low, high, "unclear" if are_enough else "too few runs"


def _unpriced_allowances(measure: Measure) -> list[float | None]:
    """The most that each side's unpriced calls may add to a run, each as dear as the dearest."""
    sides = zip((measure.before, measure.after), measure.unpriced, strict=True)
    per_run = [unpriced / side.runs for side, unpriced in sides]
    return [
        n * measure.dearest_usd if not n or (n <= _FEW_UNPRICED and measure.dearest_usd) else None
        for n in per_run
    ]
