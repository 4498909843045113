"""Four simulated weeks of the newsroom's runs.

Each run has the same ids and content whenever it is made, and only its time moves on. A store
keeps the later record of a span, so making the history again only brings it up to date.
"""

from bisect import bisect_right
from itertools import accumulate
from random import Random

from hoptrace_analysis.model.span import Span
from hoptrace_cli.demo.brief import EARLIER, LATER, Brief

RUNS = 400
WEEKS = 4
_LATER_RUNS = 100
_RUNS_TO_A_SITTING = 8
_PENDING_FOLLOW_UPS = 3
_HOUR_NS = 3600 * 10**9
_DAY = (1, 1, 1, 1, 1, 2, 4, 8, 12, 14, 13, 11, 9, 11, 13, 12, 10, 8, 5, 4, 3, 2, 2, 1)
_WEEK = (10, 9, 5, 4, 10, 11, 11)  # From a Thursday, as the epoch is.
# The work done in a week by the start of each of its hours.
_WORK = [0, *accumulate(day * hour for day in _WEEK for hour in _DAY)]
_SETTLED_NS = 5 * 60 * 10**9  # Long enough for the last run to end and be scored.


def spans(now_ns: int) -> list[Span]:
    last = _work_by(now_ns - _SETTLED_NS)
    made = []
    for number in range(RUNS):
        random = Random(number)
        to_come = RUNS - 1 - number
        start_ns = _time_of(last - (to_come + random.random()) / RUNS * WEEKS * _WORK[-1])
        brief = Brief(random, start_ns, LATER if to_come < _LATER_RUNS else EARLIER)
        made += brief.spans(number // _RUNS_TO_A_SITTING + 1, to_come < _PENDING_FOLLOW_UPS)
    return made


def _work_by(time_ns: int) -> float:
    hours, rest_ns = divmod(time_ns, _HOUR_NS)
    weeks, hour = divmod(hours, len(_WORK) - 1)
    return weeks * _WORK[-1] + _WORK[hour] + (_WORK[hour + 1] - _WORK[hour]) * rest_ns / _HOUR_NS


def _time_of(work: float) -> int:
    weeks, rest = divmod(work, _WORK[-1])
    hour = bisect_right(_WORK, rest) - 1
    part = (rest - _WORK[hour]) / (_WORK[hour + 1] - _WORK[hour])
    return (int(weeks) * (len(_WORK) - 1) + hour) * _HOUR_NS + round(part * _HOUR_NS)
