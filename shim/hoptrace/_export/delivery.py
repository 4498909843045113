"""Delivers encoded spans to the endpoint if there is one, and otherwise to the spool.

A batch that the endpoint refuses is taken out of the queue, so that it never blocks the rest:

- One that is too large is *split*.
- One with bad data is *quarantined*: it goes to the local store.
- Any other is *held* in the spool, until a later process finds the endpoint working.

Nor does a batch that fails for now. It moves to a second queue, which has a backoff of its own.
"""

import os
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


class _Queue:
    """Spool files that wait for the endpoint, and the monotonic time to try them again."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.backoff_until = 0.0
        self.backoff_s = _FIRST_BACKOFF_S

    def back_off(self) -> None:
        self.backoff_until = time.monotonic() + self.backoff_s * _random.uniform(0.8, 1.2)
        self.backoff_s = min(2 * self.backoff_s, _MAX_BACKOFF_S)


class Delivery:
    """The destination of spans: a store's spool and, optionally, a collector's URL."""

    def __init__(self, store: Path, url: str | None) -> None:
        self.store = store
        self.url = url
        self._endpoint = Endpoint(url) if url else None
        self._prefix = spool.file_prefix(url)
        self._held_prefix = f"{self._prefix}-{spool.HELD}"
        self._retry_prefix = f"{self._prefix}-{spool.RETRY}"
        limit = _settings.spool_limit_bytes()
        self._new = _Queue(Writer(store, self._prefix, limit))
        self._failed = _Queue(Writer(store, self._retry_prefix, limit))
        self._held_writer = Writer(store, self._held_prefix, limit)
        self._local_writer = Writer(store, spool.LOCAL, limit)
        self._lock = threading.RLock()
        # Monotonic times. A flush may cut our own backoff short, but not the endpoint's request.
        self._retry_after = self._scan_at = 0.0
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
        written = [self._write(self._new.writer, request) for request in requests]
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
                self._new.writer.replace(self._drops.trace_id, [self._drops.encode()])
                self._drops.has_unreported = False

    def post(self, request: Request) -> bool:
        """Post one new request. Return False if the caller must spool it."""
        reply = self._post(request.body, self._new)
        if reply.outcome is Outcome.RETRY and not reply.is_unreachable:
            with suppress(OSError), self._lock:
                self._failed.writer.append([request.body])
                self._scan_at = 0.0
                return True
        return reply.outcome is not Outcome.RETRY

    def _post(self, body: bytes, queue: _Queue) -> Reply:
        """Post one request, and deal with any reply except one that asks for a retry."""
        reply = self._try_post(body, queue)
        if reply.outcome is Outcome.RETRY:
            return reply
        if reply.outcome is not Outcome.ACCEPTED:
            self._handle_refusal(Request(body, count_spans(body)), reply)
        elif reply.rejected_spans:
            self._report("rejected", reply.rejected_spans, reply, "they are lost")
        return reply

    def _is_waiting(self, queue: _Queue) -> bool:
        return time.monotonic() < max(
            self._retry_after, self._new.backoff_until, queue.backoff_until
        )

    def _try_post(self, body: bytes, queue: _Queue) -> Reply:
        if self._endpoint is None or self._is_waiting(queue):
            return Reply(Outcome.RETRY, is_unreachable=True)
        reply = self._endpoint.post(body)
        if reply.outcome is Outcome.RETRY:
            self._retry_after = time.monotonic() + reply.retry_after_s
            if not reply.retry_after_s:
                queue.back_off()
            where = f"they wait in {self.store}"
            warn_once("post", f"could not send spans to {self.url} ({reply.cause}); {where}")
        elif reply.outcome is Outcome.ACCEPTED:
            queue.backoff_s, self._has_been_accepted = _FIRST_BACKOFF_S, True
        return reply

    def _handle_refusal(self, request: Request, reply: Reply) -> None:
        if reply.outcome is Outcome.TOO_LARGE and request.span_count > 1:
            self._report("split", 1, reply, "they are sent in smaller requests")
            for half in split(request.body):
                if not self.post(half):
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
        self._new.backoff_until = self._failed.backoff_until = self._scan_at = 0.0

    def forward_spool(self) -> None:
        """Post the spool files that are meant for the endpoint, whichever process wrote them."""
        now = time.monotonic()
        if self.url is None or now < self._scan_at or self._is_waiting(self._new):
            return
        self._scan_at = now + _SCAN_INTERVAL_S
        files = sorted(filter(self._is_due, (self.store / "spool").glob(f"{self._prefix}-*")))
        for queue in (self._new, self._failed):
            for file in files:
                if file.name.startswith(self._retry_prefix) != (queue is self._failed):
                    continue
                if self._is_waiting(queue):
                    break
                if path := spool.claim(file):
                    self._forward_file(path, queue)
        # A report that is refused is not kept, or each would cause another.
        for report in (self._drops, *(self._reports[each] for each in _REPORTED_TO_ENDPOINT)):
            if report.has_unreported:
                reply = self._try_post(report.encode(), self._failed)
                report.has_unreported = reply.outcome is Outcome.RETRY

    def _is_due(self, file: Path) -> bool:
        if file.suffix not in (spool.OPEN, spool.CLAIMED, spool.OWED):
            return False
        if not file.name.startswith(self._held_prefix):
            return True
        return self._has_been_accepted and spool.created_ns(file) < _STARTED_NS

    def _forward_file(self, path: Path, queue: _Queue) -> None:
        """Post a claimed file's requests until one fails, then delete the file if it can."""
        try:
            for index, body in enumerate(spool.read(path)):
                if index >= self._forwarded.get(path.stem, 0):
                    reply = self._post(body, queue)
                    if reply.outcome is Outcome.RETRY:
                        if reply.is_unreachable or not self._move_to_back(path, index, queue):
                            return
                        break
                    self._forwarded[path.stem] = index + 1
            path.unlink()
        except FileNotFoundError:  # Another process has deleted it, or a reader has renamed it.
            return
        except spool.DamagedError:
            path.rename(path.with_suffix(".damaged"))
        except spool.NewerFormatError:
            pass
        self._forwarded.pop(path.stem, None)

    def _move_to_back(self, path: Path, index: int, queue: _Queue) -> bool:
        """Copy a failed request, and those after it, to new files in which it comes last.

        The order is on disk so that it also holds for the next process. Return False on failure.
        """
        suffix = spool.OWED if path.suffix == spool.OWED else spool.OPEN
        unique = os.urandom(4).hex()
        with suppress(OSError, spool.DamagedError):
            failed, *rest = list(spool.read(path))[index:]
            if rest:
                queue.writer.replace(f"{spool.created_ns(path)}-{unique}", rest, suffix)
            self._failed.writer.replace(f"{time.time_ns()}-{unique}", [failed], suffix)
            self._scan_at = 0.0
            return True
        return False
