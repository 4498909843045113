"""Processes that attribute beside this one, since Python's threads take turns on one core."""

import logging
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa

from hoptrace_analysis.price_book import PriceBook
from hoptrace_collector.store import solitary
from hoptrace_collector.store.solitary import Attributed

_log = logging.getLogger("hoptrace")
# Beyond this, decoding and the database set the pace.
_MOST = 3
# Not multiprocessing, which would run the user's main module again in each worker.
_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {solitary.__name__} import _serve; _serve()"
)


class Workers:
    def __init__(self) -> None:
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        self.count = min(cores, _MOST) if cores > 1 and sys.executable else 0
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    @property
    def are_started(self) -> bool:
        return bool(self._processes)

    def start(self) -> None:
        for index in range(self.count):
            if index not in self._processes:
                with suppress(OSError):
                    self._processes[index] = subprocess.Popen(
                        [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                    )

    def attribute(self, shares: list[pa.Table], prices: PriceBook) -> list[Attributed]:
        """At most one share for each worker."""
        self.start()
        with ThreadPoolExecutor(len(shares), "worker") as threads:
            asked = [threads.submit(self._ask, n, rows, prices) for n, rows in enumerate(shares)]
            return [each.result() for each in asked]

    def close(self) -> None:
        for index in list(self._processes):
            self._end(index)

    def _ask(self, index: int, rows: pa.Table, prices: PriceBook) -> Attributed:
        if (process := self._processes.get(index)) and process.stdin and process.stdout:
            try:
                pickle.dump((rows, prices), process.stdin, protocol=5)
                process.stdin.flush()
                answer: Attributed = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                _log.warning("a worker process ended; its work is done again, and it is replaced")
                self._end(index)
            else:
                return answer
        return solitary.attribute(rows, prices)

    def _end(self, index: int) -> None:
        with suppress(OSError), self._processes.pop(index) as process:
            process.kill()
