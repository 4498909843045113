"""Generates four simulated weeks of the newsroom's runs.

Each run has the same ids and content every time that it is generated, and only its timestamps
change. A store keeps the later copy of a span, so generating the history again brings it up to date
without adding runs.
"""

from bisect import bisect_right
from itertools import accumulate
from random import Random

from hoptrace_analysis.model.span import Span
from hoptrace_cli.demo.simulated_run import NEW_VERSION, OLD_VERSION, SimulatedRun

RUNS = 400
WEEKS = 4
_NEW_VERSION_RUNS = 100
_RUNS_PER_SESSION = 8
_PENDING_FOLLOW_UPS = 3
# Runs with a wrong answer that raises nothing, by number. Chance gives them no other fault, and
# no reader's score.
_WRONG_ANSWERS = {
    **dict.fromkeys((64, 254, 381), "swapped digits"),
    **dict.fromkeys((167, 346, 380), "empty search"),
}
# Runs of the new version whose researcher's prompt outgrows the model's context window.
_OVERFLOWS = dict.fromkeys((318, 333, 349, 358, 371, 386, 394), "overflow")
_HOUR_NS = 3600 * 10**9
# How busy the newsroom is in each hour of the day, and on each day of the week.
_HOUR_WEIGHTS = (1, 1, 1, 1, 1, 2, 4, 8, 12, 14, 13, 11, 9, 11, 13, 12, 10, 8, 5, 4, 3, 2, 2, 1)
_DAY_WEIGHTS = (10, 9, 5, 4, 10, 11, 11)  # Starts on Thursday, like the epoch.
# The total load from the start of the week to the start of each hour.
_CUMULATIVE_LOAD = [0, *accumulate(day * hour for day in _DAY_WEIGHTS for hour in _HOUR_WEIGHTS)]
_SETTLED_NS = 5 * 60 * 10**9  # Long enough for the last run to end and be scored.


def generate_spans(now_ns: int) -> list[Span]:
    """Spread the runs evenly over the cumulative load, so that busy hours have more of them."""
    end_load = _load_at(now_ns - _SETTLED_NS)
    spans = []
    for number in range(RUNS):
        random = Random(number)
        runs_left = RUNS - 1 - number
        start_ns = _time_at_load(
            end_load - (runs_left + random.random()) / RUNS * WEEKS * _CUMULATIVE_LOAD[-1]
        )
        version = NEW_VERSION if runs_left < _NEW_VERSION_RUNS else OLD_VERSION
        run = SimulatedRun(random, start_ns, version, (_WRONG_ANSWERS | _OVERFLOWS).get(number))
        spans += run.spans(number // _RUNS_PER_SESSION + 1, runs_left < _PENDING_FOLLOW_UPS)
    return spans


def _load_at(time_ns: int) -> float:
    """Return the cumulative load from the epoch to this time."""
    hours, rest_ns = divmod(time_ns, _HOUR_NS)
    weeks, hour = divmod(hours, len(_CUMULATIVE_LOAD) - 1)
    return (
        weeks * _CUMULATIVE_LOAD[-1]
        + _CUMULATIVE_LOAD[hour]
        + (_CUMULATIVE_LOAD[hour + 1] - _CUMULATIVE_LOAD[hour]) * rest_ns / _HOUR_NS
    )


def _time_at_load(load: float) -> int:
    """The inverse of `_load_at`."""
    weeks, rest = divmod(load, _CUMULATIVE_LOAD[-1])
    hour = bisect_right(_CUMULATIVE_LOAD, rest) - 1
    fraction = (rest - _CUMULATIVE_LOAD[hour]) / (
        _CUMULATIVE_LOAD[hour + 1] - _CUMULATIVE_LOAD[hour]
    )
    return (int(weeks) * (len(_CUMULATIVE_LOAD) - 1) + hour) * _HOUR_NS + round(fraction * _HOUR_NS)
