"""Slow reports, which on a large store are computed after the page is shown, and cached."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import StoreStats
from hoptrace_collector.client.query import open_query

SMALL_STORE_SPANS = 200_000
_MAX_RESULTS = 32
# A result is reused for this many times its computation time, even if the store changes.
_COOLDOWN_FACTOR = 30
_MAX_AGE_S = 300  # "The last 7 days" changes with time, even if the store does not.


class Job(NamedTuple):
    """A report to compute, with its cache key and the store's statistics when it was requested."""

    key: tuple[str | None, ...]
    store: StoreStats
    compute: Callable[[Query], object]


class _Result(NamedTuple):
    value: object
    store: StoreStats
    computed_at: float
    took_s: float


class BackgroundReports:
    def __init__(self, target: str | Path) -> None:
        self._target = target
        self._results: dict[object, _Result] = {}
        self._worker_lock = threading.Lock()

    def latest_result(self, job: Job, query: Query) -> tuple[object, bool]:
        """Return the latest result, or None, and whether it is due to be recomputed.

        On a small store, a report that is due is computed at once.
        """
        if self.is_due(job) and job.store.spans <= SMALL_STORE_SPANS:
            self._compute(job, query)
        cached = self._results.get(job.key)
        return cached and cached.value, self.is_due(job)

    def is_due(self, job: Job) -> bool:
        """Whether the job has no result yet, or one that should be recomputed."""
        cached = self._results.get(job.key)
        if cached is None:
            return True
        age = time.monotonic() - cached.computed_at
        is_small = job.store.spans <= SMALL_STORE_SPANS
        has_cooled_down = is_small or age > _COOLDOWN_FACTOR * cached.took_s
        return has_cooled_down and (cached.store != job.store or age > _MAX_AGE_S)

    def start_next(self, jobs: Iterable[Job]) -> threading.Thread | None:
        """Start the first job that is due, unless one is running.

        A page that is still missing a result calls this again.
        """
        due = next(filter(self.is_due, jobs), None)
        if due is None or not self._worker_lock.acquire(blocking=False):
            return None
        worker = threading.Thread(target=self._run_in_thread, args=[due], daemon=True)
        worker.start()
        return worker

    def _run_in_thread(self, job: Job) -> None:
        try:
            with open_query(self._target) as query:
                self._compute(job, query)
        except HoptraceError:
            pass  # The store cannot be opened, which the page itself reports.
        finally:
            self._worker_lock.release()

    def _compute(self, job: Job, query: Query) -> None:
        started_at = time.monotonic()
        try:
            value = job.compute(query)
        except HoptraceError as error:
            value = error
        others = [pair for pair in self._results.items() if pair[0] != job.key][-_MAX_RESULTS:]
        result = _Result(value, job.store, time.monotonic(), time.monotonic() - started_at)
        self._results = dict([*others, (job.key, result)])
