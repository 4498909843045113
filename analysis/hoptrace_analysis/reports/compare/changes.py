"""The change in each metric between two cohorts, with its confidence interval and a verdict."""

from collections import Counter
from typing import Any

import polars as pl

from hoptrace_analysis.findings.scores import is_lower_better
from hoptrace_analysis.reports.compare import confidence_intervals
from hoptrace_analysis.reports.compare.samples import Metric

SIGNIFICANT = ("worse", "better")
_LEVELS = ("run", "agent", "handoff")
# The probability that any interval in a comparison misses the true change. It is below 5% to leave
# a margin, because the intervals are approximate.
_ALPHA = 0.03
# How `_ALPHA` is divided among families of metrics, keyed by (level, is a cost). Within a family it
# is divided equally. Costs get the most, except a handoff's, which mostly repeats its receiver's.
_WEIGHTS = {
    ("run", True): 4,
    ("run", False): 3,
    ("agent", True): 6,
    ("agent", False): 4,
    ("handoff", True): 1,
    ("handoff", False): 2,
}
_METRICS = ("cost_usd", "time_s", "error_rate", "score")
# A statistically significant change is reported only if it is also larger than these.
_MIN_RELATIVE_CHANGE = 0.01
_MIN_CHANGE_S = 0.001
# Above this many unpriced calls per run, their cost is treated as unbounded.
_MAX_UNPRICED_PER_RUN = 0.05
_TEXT_COLUMNS = ("level", "subject", "agent", "sender", "receiver", "channel", "metric", "score")
_COLUMNS = {
    **dict.fromkeys(_TEXT_COLUMNS, pl.String),
    **dict.fromkeys(("before", "after", "change", "low", "high", "relative"), pl.Float64),
    **dict.fromkeys(("runs_before", "runs_after", "unpriced_before", "unpriced_after"), pl.Int64),
    "verdict": pl.String,
}


def changes(measures: list[Metric], later: tuple[str, ...] = ()) -> pl.DataFrame:
    """Return a row for each measure: the run's first, then the agents', then the handoffs'.

    Within a level, the subject with the largest change in cost comes first. `later` names levels
    that are yet to be measured, and keeps their share of the chance of error for them.
    """
    # A metric that is zero in both cohorts cannot be flagged, so it needs no share of `_ALPHA`.
    family_sizes = Counter(
        _family(measure) for measure in measures if measure.before.mean or measure.after.mean
    )
    families = {*map(_family, measures), *(family for family in _WEIGHTS if family[0] in later)}
    total_weight = sum(_WEIGHTS[family] for family in families)
    cost_changes = {
        (measure.level, _subject_name(measure)): abs(
            round(measure.after.mean - measure.before.mean, 12)
        )
        for measure in measures
        if measure.metric == "cost_usd"
    }

    def sort_key(measure: Metric) -> tuple[Any, ...]:
        cost_change = cost_changes.get((measure.level, _subject_name(measure)), 0)
        return (
            _LEVELS.index(measure.level),
            -cost_change,
            _subject_name(measure),
            _METRICS.index(measure.metric),
        )

    def alpha(measure: Metric) -> float:
        family = _family(measure)
        return _ALPHA * _WEIGHTS[family] / total_weight / (family_sizes[family] or 1)

    return pl.DataFrame(
        [_change_row(measure, alpha(measure)) for measure in sorted(measures, key=sort_key)],
        _COLUMNS,
    )


def _family(measure: Metric) -> tuple[str, bool]:
    return measure.level, measure.metric == "cost_usd"


def _subject_name(measure: Metric) -> str:
    if measure.level == "handoff":
        return "{sender} → {receiver} ({channel})".format_map(measure.subject)
    return measure.subject.get("agent", "run")


def _change_row(measure: Metric, alpha: float) -> dict[str, Any]:
    before, after = (
        sample.mean if sample.runs and (sample.mean or not unpriced) else None
        for sample, unpriced in zip((measure.before, measure.after), measure.unpriced, strict=True)
    )
    change, low, high, verdict = _test_change(measure, alpha)
    figures = {"before": before, "after": after, "change": change, "low": low, "high": high}
    # A cost that leaves out unpriced calls is no basis for a percentage.
    is_whole = not any(measure.unpriced)
    figures["relative"] = (
        change / abs(before) if before and is_whole and change is not None else None
    )
    return {
        "level": measure.level,
        "subject": _subject_name(measure),
        **measure.subject,
        "metric": measure.metric,
        "score": measure.score,
        **{
            name: figure if figure is None else round(figure, 12) + 0.0
            for name, figure in figures.items()
        },
        "runs_before": measure.before.runs,
        "runs_after": measure.after.runs,
        "unpriced_before": measure.unpriced[0],
        "unpriced_after": measure.unpriced[1],
        "verdict": verdict,
    }


def _test_change(
    measure: Metric, alpha: float
) -> tuple[float | None, float | None, float | None, str]:
    """Return the change in the mean, the two ends of its interval, and the verdict."""
    before, after = measure.before, measure.after
    if not before.runs or not after.runs:
        return None, None, None, "too few runs"
    change = after.mean - before.mean
    interval = (
        confidence_intervals.rate_interval
        if measure.is_rate
        else confidence_intervals.mean_interval
    )
    low, high = interval(before, after, alpha) or (None, None)
    before_allowance, after_allowance = _unpriced_allowances(measure)
    low = None if low is None or before_allowance is None else low - before_allowance
    high = None if high is None or after_allowance is None else high + after_allowance
    has_enough_runs = confidence_intervals.has_enough_runs(before.runs, after.runs, alpha)
    threshold = max(
        _MIN_RELATIVE_CHANGE * abs(before.mean), _MIN_CHANGE_S if measure.metric == "time_s" else 0
    )
    has_risen, has_fallen = low is not None and low > 0, high is not None and high < 0
    if has_enough_runs and (has_risen or has_fallen) and abs(change) > threshold:
        is_higher_better = measure.score is not None and not is_lower_better(measure.score)
        return change, low, high, "better" if has_risen == is_higher_better else "worse"
    # Either the unpriced cost has no bound, or unpriced calls could explain the whole fall.
    is_unbounded = before_allowance is None or after_allowance is None
    if is_unbounded or (change < 0 and measure.unpriced[1] and -change <= (after_allowance or 0)):
        return None, low, high, "unpriced"
    return change, low, high, "unclear" if has_enough_runs else "too few runs"


def _unpriced_allowances(measure: Metric) -> list[float | None]:
    """Return, for each cohort, the most that its unpriced calls could add to a run's cost.

    Each such call is assumed to cost `max_cost_usd`. None means that there is no bound.
    """
    cohorts = zip((measure.before, measure.after), measure.unpriced, strict=True)
    per_run = [unpriced / sample.runs for sample, unpriced in cohorts]
    return [
        calls * measure.max_cost_usd
        if not calls or (calls <= _MAX_UNPRICED_PER_RUN and measure.max_cost_usd)
        else None
        for calls in per_run
    ]
