"""Worker processes for attribution, which threads cannot run in parallel because of the GIL."""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress

import pyarrow as pa

from hoptrace_analysis.attribution.settings import Settings
from hoptrace_collector.store.derive import single_trace
from hoptrace_collector.store.derive.single_trace import AttributionResult

_log = logging.getLogger("hoptrace")
# With more workers than this, decoding and the database are the bottleneck.
_MAX_WORKERS = 3
_MIN_ROWS_FOR_WORKERS = 256
_PIPE_BYTES = 2**20
_POLL_S = 0.1
# `multiprocessing` is not used because it would run the user's main module again in each worker.
_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {single_trace.__name__} import _worker_main; "
    "_worker_main()"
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
            self._workers = [_Worker() for _ in range(min(cores, _MAX_WORKERS))]

    def submit(self, rows: pa.Table, settings: Settings) -> list[Future[AttributionResult]]:
        """Divide rows among the workers. A small job is done in this process before returning."""
        if not self._workers or rows.num_rows < _MIN_ROWS_FOR_WORKERS:
            future = Future[AttributionResult]()
            future.set_result(single_trace.attribute(rows, settings))
            return [future]
        assignments = zip(self._workers, single_trace.split(rows, len(self._workers)), strict=False)
        return [
            worker.thread.submit(worker.attribute, part, settings) for worker, part in assignments
        ]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()


def attribute_apart(
    rows: pa.Table, settings: Settings, is_cancelled: Callable[[], bool]
) -> AttributionResult | None:
    """Attribute rows in a process of their own, which then returns its memory. None if it fails."""
    with closing(_Worker()) as worker:
        job = worker.thread.submit(worker.run_job, rows, settings)
        while not wait([job], _POLL_S).done:
            if is_cancelled():
                worker.interrupt()
        return job.result()


class _Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "worker")
        self._process = _spawn()

    def attribute(self, rows: pa.Table, settings: Settings) -> AttributionResult:
        """Attribute rows in the worker process, replacing the process if it dies.

        A trace that keeps killing the process, for example by its size, is found by bisection and
        quarantined.
        """
        for _ in range(2):
            if result := self.run_job(rows, settings):
                return result
            # Even an empty job fails, so workers cannot run here.
            if not self.run_job(rows.slice(0, 0), settings):
                return single_trace.attribute(rows, settings)
            _log.warning("a worker process died, and is being replaced")
        halves = single_trace.split_in_half(rows)
        if len(halves) == 1:
            return single_trace.quarantine(rows, "its worker process died, perhaps out of memory")
        return single_trace.combine([self.attribute(half, settings) for half in halves])

    def run_job(self, rows: pa.Table, settings: Settings) -> AttributionResult | None:
        """Run one job. Return None if the process died or could not be started."""
        self._process = process = self._process or _spawn()
        if process is None or process.stdin is None or process.stdout is None:
            return None
        try:
            single_trace.write_job(process.stdin, rows, settings)
            result: AttributionResult = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._kill()
            return None
        return result

    def interrupt(self) -> None:
        if process := self._process:
            process.kill()

    def close(self) -> None:
        self.thread.shutdown(cancel_futures=True)
        self._kill()

    def _kill(self) -> None:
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
