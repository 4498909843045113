"""Delivers encoded spans to the endpoint if there is one, and otherwise to the spool.

A batch that the endpoint refuses is taken out of the queue, so that it never blocks the rest:

- One that is too large is *split*.
- One with bad data is *quarantined*: it goes to the local store.
- Any other is *held* in the spool, until a later process finds the endpoint working.
"""

import random
import threading
import time
from contextlib import suppress
from pathlib import Path

from hoptrace import _settings
from hoptrace._export.delivery_report import DeliveryReport
from hoptrace._export.encode import Request, count_spans, split
from hoptrace._export.endpoint import Endpoint, Outcome, Reply
from hoptrace._guard import warn_once
from hoptrace._protocol import spool
from hoptrace._protocol.spool import Writer

_SCAN_INTERVAL_S = 2.0
_FIRST_BACKOFF_S = 1.0
_MAX_BACKOFF_S = 30.0
# The endpoint is told of these problems too. It has either noted the others or would refuse them.
_REPORTED_TO_ENDPOINT = ("quarantined", "split")
_STARTED_NS = time.time_ns()
_random = random.SystemRandom()  # Not the shared generator, which the program may have seeded.


class Delivery:
    """The destination of spans: a store's spool and, optionally, a collector's URL."""

    def __init__(self, store: Path, url: str | None) -> None:
        self.store = store
        self.url = url
        self._endpoint = Endpoint(url) if url else None
        self._prefix = spool.file_prefix(url)
        self._held_prefix = f"{self._prefix}-{spool.HELD}"
        limit = _settings.spool_limit_bytes()
        self._writer = Writer(store, self._prefix, limit)
        self._held_writer = Writer(store, self._held_prefix, limit)
        self._local_writer = Writer(store, spool.LOCAL, limit)
        self._lock = threading.RLock()
        # Monotonic times. A flush may cut our own backoff short, but not the endpoint's request.
        self._backoff_until = self._retry_after = self._scan_at = 0.0
        self._backoff_s = _FIRST_BACKOFF_S
        self._has_been_accepted = False
        # How many requests of each spool file are done with, so that none is sent twice.
        self._forwarded: dict[str, int] = {}
        self._drops = DeliveryReport(None)
        self._reports = {
            problem: DeliveryReport(problem)
            for problem in (*_REPORTED_TO_ENDPOINT, "held", "rejected")
        }

    def spool(self, requests: list[Request]) -> bool:
        """Write requests to the spool. Return False if any had to be dropped."""
        written = [self._write(self._writer, request) for request in requests]
        self._report_drops()
        return all(written)

    def _write(self, writer: Writer, request: Request) -> bool:
        with self._lock:
            self._scan_at = 0.0
            try:
                writer.append([request.body])
            except OSError as error:
                cause = error.strerror or str(error)
                warn_once("spool", f"dropping spans: cannot write to {self.store}: {cause}")
                self._drops.add(request.span_count, cause)
                return False
        return True

    def _report_drops(self) -> None:
        if self._drops.has_unreported:
            with suppress(OSError):
                self._writer.replace(self._drops.trace_id, [self._drops.encode()])
                self._drops.has_unreported = False

    def post(self, body: bytes) -> bool:
        """Post one request. Return False if it must be tried again later."""
        reply = self._try_post(body)
        if reply.outcome is Outcome.RETRY:
            return False
        if reply.outcome is not Outcome.ACCEPTED:
            self._handle_refusal(Request(body, count_spans(body)), reply)
        elif reply.rejected_spans:
            self._report("rejected", reply.rejected_spans, reply, "they are lost")
        return True

    def _try_post(self, body: bytes) -> Reply:
        if self._endpoint is None or time.monotonic() < max(self._backoff_until, self._retry_after):
            return Reply(Outcome.RETRY)
        reply = self._endpoint.post(body)
        if reply.outcome is Outcome.RETRY:
            now = time.monotonic()
            self._retry_after = now + reply.retry_after_s
            if not reply.retry_after_s:
                self._backoff_until = now + self._backoff_s * _random.uniform(0.8, 1.2)
                self._backoff_s = min(2 * self._backoff_s, _MAX_BACKOFF_S)
            where = f"they wait in {self.store}"
            warn_once("post", f"could not send spans to {self.url} ({reply.cause}); {where}")
        elif reply.outcome is Outcome.ACCEPTED:
            self._backoff_s, self._has_been_accepted = _FIRST_BACKOFF_S, True
        return reply

    def _handle_refusal(self, request: Request, reply: Reply) -> None:
        if reply.outcome is Outcome.TOO_LARGE and request.span_count > 1:
            self._report("split", 1, reply, "they are sent in smaller requests")
            for half in split(request.body):
                if not self.post(half.body):
                    self.spool([half])
        elif reply.outcome is Outcome.REFUSED:
            if self._write(self._held_writer, request):
                fate = f"they wait in {self.store} for the program's next start"
                self._report("held", request.span_count, reply, fate)
        elif self._write(self._local_writer, request):
            self._report("quarantined", request.span_count, reply, f"they are kept in {self.store}")

    def _report(self, problem: str, count: int, reply: Reply, fate: str) -> None:
        cause = reply.cause or "no reason given"
        warn_once(problem, f"{self.url} refused spans ({cause}); {fate}")
        report = self._reports[problem]
        report.add(count, cause)
        with suppress(OSError):
            self._local_writer.replace(report.trace_id, [report.encode()])

    def retry_now(self) -> None:
        self._backoff_until = self._scan_at = 0.0

    def forward_spool(self) -> None:
        """Post the spool files that are meant for the endpoint, whichever process wrote them."""
        now = time.monotonic()
        if self.url is None or now < max(self._backoff_until, self._retry_after, self._scan_at):
            return
        self._scan_at = now + _SCAN_INTERVAL_S
        for file in sorted((self.store / "spool").glob(f"{self._prefix}-*")):
            if self._is_due(file) and (path := spool.claim(file)) and not self._forward_file(path):
                return
        # A report that is refused is not kept, or each would cause another.
        for report in (self._drops, *(self._reports[each] for each in _REPORTED_TO_ENDPOINT)):
            if report.has_unreported:
                report.has_unreported = self._try_post(report.encode()).outcome is Outcome.RETRY

    def _is_due(self, file: Path) -> bool:
        if file.suffix not in (spool.OPEN, spool.CLAIMED, spool.OWED):
            return False
        if not file.name.startswith(self._held_prefix):
            return True
        return self._has_been_accepted and spool.created_ns(file) < _STARTED_NS

    def _forward_file(self, path: Path) -> bool:
        """Post a claimed file and delete it. Return whether to go on to the next file."""
        try:
            for index, body in enumerate(spool.read(path)):
                if index >= self._forwarded.get(path.stem, 0):
                    if not self.post(body):
                        return False
                    self._forwarded[path.stem] = index + 1
            path.unlink()
        except FileNotFoundError:  # Another process has deleted it, or a reader has renamed it.
            return False
        except spool.DamagedError:
            path.rename(path.with_suffix(".damaged"))
        except spool.NewerFormatError:
            pass
        self._forwarded.pop(path.stem, None)
        return True
