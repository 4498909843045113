"""Delivers encoded spans to the endpoint if there is one, and otherwise to the spool."""

import http.client
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from hoptrace import _settings
from hoptrace._export.encode import DropCounter, Request
from hoptrace._guard import warn_once
from hoptrace._protocol import spool

_TIMEOUT_S = 10.0
_RETRY_AFTER_S = 2.0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following a redirect turns the POST into a GET, whose success would lose the spans."""

    def redirect_request(self, *args: object) -> None:
        return None


class Delivery:
    """The destination of spans: a store's spool and, optionally, a collector's URL."""

    def __init__(self, store: Path, url: str | None) -> None:
        self.store = store
        self.url = url
        self._writer = spool.Writer(store, spool.file_prefix(url), _settings.spool_limit_bytes())
        # The earliest monotonic times for the next post and for the next scan of the spool.
        self._retry_at = 0.0
        self._scan_at = 0.0
        self._drops = DropCounter()

    def spool(self, requests: list[Request]) -> bool:
        """Write requests to the spool. Return False if any had to be dropped."""
        all_written = True
        for request in requests:
            try:
                self._writer.append([request.body])
            except OSError as error:
                cause = error.strerror or str(error)
                warn_once("spool", f"dropping spans: cannot write to {self.store}: {cause}")
                self._drops.add(request.span_count, cause)
                all_written = False
            self._scan_at = 0.0
        self._report_drops()
        return all_written

    def _report_drops(self) -> None:
        if self._drops.has_unreported:
            with suppress(OSError):
                self._writer.replace(self._drops.trace_id, [self._drops.encode_report()])
                self._drops.has_unreported = False

    def post(self, body: bytes) -> bool:
        """Post one request, and return whether it was accepted. A failure pauses further posts."""
        if self.url is None or time.monotonic() < self._retry_at:
            return False
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/x-protobuf"})
        if token := _settings.token():
            request.add_header("Authorization", f"Bearer {token}")
        try:
            opener = urllib.request.build_opener(_NoRedirects)
            with opener.open(request, timeout=_TIMEOUT_S) as reply:
                reply.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._retry_at = time.monotonic() + _RETRY_AFTER_S
            warn_once(
                "post", f"could not send spans to {self.url} ({error}); they wait in {self.store}"
            )
            return False
        return True

    def retry_now(self) -> None:
        self._retry_at = self._scan_at = 0.0

    def forward_spool(self) -> None:
        """Post the spool files that are meant for the endpoint, whichever process wrote them."""
        now = time.monotonic()
        if self.url is None or now < max(self._retry_at, self._scan_at):
            return
        self._scan_at = now + _RETRY_AFTER_S
        if self._drops.has_unreported and self.post(self._drops.encode_report()):
            self._drops.has_unreported = False
        for file in sorted((self.store / "spool").glob(f"{spool.file_prefix(self.url)}-*")):
            if file.suffix not in (spool.OPEN, spool.CLAIMED, spool.OWED):
                continue
            if (path := spool.claim(file)) and not self._forward_file(path):
                return

    def _forward_file(self, path: Path) -> bool:
        """Post a claimed file and delete it. Return whether to go on to the next file."""
        try:
            if not all(self.post(body) for body in spool.read(path)):
                return False
            path.unlink()
        except FileNotFoundError:
            return False
        except spool.DamagedError:
            path.rename(path.with_suffix(".damaged"))
        except spool.NewerFormatError:
            pass
        return True
