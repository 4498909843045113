"""Spend, tokens and failures by agent and model, for /metrics.

They are gauges. Retention, new prices and late spans can lower a total, and Prometheus would take
any fall in a counter for a restart, and count the whole total again.
"""

import logging
import threading
import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.summary import usage
from hoptrace_collector.client.query import to_frame
from hoptrace_collector.server.maintenance import Throttle
from hoptrace_collector.store.database import Store

_log = logging.getLogger("hoptrace")
_SHARE_OF_TIME = 0.05
_DESCRIPTIONS = {
    "cost_usd": "The known cost of calls, in US dollars",
    "unpriced_calls": "Model calls whose cost is wholly or partly unknown",
    "model_calls": "Model calls, except those that failed unbilled",
    "input_tokens": "Input tokens, including cached ones",
    "output_tokens": "Output tokens",
    "cache_read_tokens": "Input tokens read from the cache",
    "failed_model_calls": "Model calls that failed",
    "turns": "Turns",
    "failed_turns": "Turns in which an error began",
    "runs": "Runs",
}


class UsageMetrics:
    """`collect` gives the latest reading, so that a busy store does not hold up a scrape."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._metrics: list[Metric] = []
        self._throttle = Throttle(_SHARE_OF_TIME)

    def collect(self) -> list[Metric]:
        return self._metrics

    def refresh(self) -> None:
        if self._throttle.wait_s or not self._lock.acquire(blocking=False):
            return
        try:
            self._store.catch_up()
            with self._throttle.working():
                metrics = _read(lambda sql, given: to_frame(self._store.query(sql, given)))
                self._metrics = list(metrics)
        except HoptraceError as error:
            self._metrics = []
            _log.warning("/metrics has no spend, tokens or failures: %s", error)
        finally:
            self._lock.release()


def _read(query: Query) -> Iterator[Metric]:
    for labels, frame in usage.usage(query, time.time_ns()):
        for column in frame.drop(labels).columns:
            name = column.removeprefix(usage.LAST_HOUR)
            period = "in the store" if name == column else "in the last hour"
            description = f"{_DESCRIPTIONS[name]} ({period})"
            family = GaugeMetricFamily(f"hoptrace_{column}", description, labels=labels)
            for *values, amount in frame.select(*labels, column).drop_nulls(column).iter_rows():
                family.add_metric(values, amount)
            yield family
