"""Processes that attribute beside this one, since Python's threads take turns on one core."""

import logging
import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa

from hoptrace_analysis.pricing.custom_prices import CustomPrices
from hoptrace_collector.store.derive import single_trace
from hoptrace_collector.store.derive.single_trace import Attributed

_log = logging.getLogger("hoptrace")
# Beyond this, decoding and the database set the pace.
_MOST = 3
_WORTH_SHARING = 256
_PIPE_BYTES = 2**20
# Not multiprocessing, which would run the user's main module again in each worker.
_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {single_trace.__name__} import _serve; _serve()"
)


class Workers:
    def __init__(self) -> None:
        self._workers: list[_Worker] = []

    @property
    def are_started(self) -> bool:
        return bool(self._workers)

    def start(self) -> None:
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        if not self._workers and cores > 1 and sys.executable:
            self._workers = [_Worker() for _ in range(min(cores, _MOST))]

    def begin(self, rows: pa.Table, prices: CustomPrices) -> list[Future[Attributed]]:
        """What is too little to be worth sharing is done here and now."""
        if not self._workers or rows.num_rows < _WORTH_SHARING:
            done = Future[Attributed]()
            done.set_result(single_trace.attribute(rows, prices))
            return [done]
        shares = zip(self._workers, single_trace.split(rows, len(self._workers)), strict=False)
        return [worker.thread.submit(worker.attribute, share, prices) for worker, share in shares]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()


class _Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "worker")
        self._process = _spawn()

    def attribute(self, rows: pa.Table, prices: CustomPrices) -> Attributed:
        """A trace that keeps killing the process, as by its size, is found and set aside."""
        for _ in range(2):
            if answer := self._ask(rows, prices):
                return answer
            if not self._ask(rows.slice(0, 0), prices):  # No worker can run here at all.
                return single_trace.attribute(rows, prices)
            _log.warning("a worker process ended, and is replaced")
        halves = single_trace.halves(rows)
        if len(halves) == 1:
            return single_trace.set_aside(rows, "its process ended, perhaps for want of memory")
        return single_trace.joined([self.attribute(half, prices) for half in halves])

    def _ask(self, rows: pa.Table, prices: CustomPrices) -> Attributed | None:
        self._process = process = self._process or _spawn()
        if process is None or process.stdin is None or process.stdout is None:
            return None
        try:
            single_trace.write_job(process.stdin, rows, prices)
            answer: Attributed = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._end()
            return None
        return answer

    def close(self) -> None:
        self.thread.shutdown(cancel_futures=True)
        self._end()

    def _end(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()


def _spawn() -> subprocess.Popen[bytes] | None:
    command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
    try:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=_PIPE_BYTES
        )
    except OSError:
        return None
