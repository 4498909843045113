"""Reports that are too slow to wait for on a large store: made after the page, and kept."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import StoreStats
from hoptrace_collector.client.query import open_query

_SMALL_STORE_SPANS = 200_000
_KEPT = 32
# An answer is kept this many times as long as it took, however the store changes.
_REST = 30
_STALE_S = 300  # "The last 7 days" moves on even if the store does not.


class Job(NamedTuple):
    key: tuple[str | None, ...]
    store: StoreStats
    make: Callable[[Query], object]


class _Answer(NamedTuple):
    value: object
    store: StoreStats
    made_at: float
    took_s: float


class Background:
    def __init__(self, target: str | Path) -> None:
        self._target = target
        self._answers: dict[object, _Answer] = {}
        self._working = threading.Lock()

    def answer(self, job: Job, query: Query) -> tuple[object, bool]:
        """The latest, if there is one, and whether a newer one is due."""
        if self.is_due(job) and job.store.spans <= _SMALL_STORE_SPANS:
            self._make(job, query)
        known = self._answers.get(job.key)
        return known and known.value, self.is_due(job)

    def is_due(self, job: Job) -> bool:
        known = self._answers.get(job.key)
        if known is None:
            return True
        age = time.monotonic() - known.made_at
        is_small = job.store.spans <= _SMALL_STORE_SPANS
        has_rested = is_small or age > _REST * known.took_s
        return has_rested and (known.store != job.store or age > _STALE_S)

    def start(self, jobs: Iterable[Job]) -> threading.Thread | None:
        """One at a time. A page that still lacks its answer asks again."""
        due = next(filter(self.is_due, jobs), None)
        if due is None or not self._working.acquire(blocking=False):
            return None
        worker = threading.Thread(target=self._work, args=[due], daemon=True)
        worker.start()
        return worker

    def _work(self, job: Job) -> None:
        try:
            with open_query(self._target) as query:
                self._make(job, query)
        except HoptraceError:
            pass  # The store cannot be opened, which the page finds out for itself.
        finally:
            self._working.release()

    def _make(self, job: Job, query: Query) -> None:
        began = time.monotonic()
        try:
            value = job.make(query)
        except HoptraceError as error:
            value = error
        others = [pair for pair in self._answers.items() if pair[0] != job.key][-_KEPT:]
        answer = _Answer(value, job.store, time.monotonic(), time.monotonic() - began)
        self._answers = dict([*others, (job.key, answer)])
