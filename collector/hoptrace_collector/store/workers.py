"""Processes that attribute beside this one, since Python's threads take turns on one core."""

import logging
import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa

from hoptrace_analysis.price_book import PriceBook
from hoptrace_collector.store import solitary
from hoptrace_collector.store.solitary import Attributed

_log = logging.getLogger("hoptrace")
# Beyond this, decoding and the database set the pace.
_MOST = 3
_WORTH_SHARING = 256
_PIPE_BYTES = 2**20
# Not multiprocessing, which would run the user's main module again in each worker.
_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {solitary.__name__} import _serve; _serve()"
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

    def begin(self, rows: pa.Table, prices: PriceBook) -> list[Future[Attributed]]:
        """What is too little to be worth sharing is done here and now."""
        if not self._workers or rows.num_rows < _WORTH_SHARING:
            done = Future[Attributed]()
            done.set_result(solitary.attribute(rows, prices))
            return [done]
        shares = zip(self._workers, solitary.split(rows, len(self._workers)), strict=False)
        return [worker.thread.submit(worker.attribute, share, prices) for worker, share in shares]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()


class _Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "worker")
        self._process = _spawn()

    def attribute(self, rows: pa.Table, prices: PriceBook) -> Attributed:
        if (process := self._process) and process.stdin and process.stdout:
            try:
                pickle.dump((rows, prices), process.stdin, protocol=5)
                process.stdin.flush()
                answer: Attributed = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                _log.warning("a worker process ended; its work is done again, and it is replaced")
                self._end()
                self._process = _spawn()
            else:
                return answer
        return solitary.attribute(rows, prices)

    def close(self) -> None:
        self.thread.shutdown(cancel_futures=True)
        self._end()

    def _end(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:
                self._process.kill()


def _spawn() -> subprocess.Popen[bytes] | None:
    command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
    try:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=_PIPE_BYTES
        )
    except OSError:
        return None
