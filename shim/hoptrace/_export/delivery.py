"""Gets encoded spans to the endpoint if there is one, and otherwise to the spool."""

import http.client
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from hoptrace import _settings
from hoptrace._export.encode import Losses, Request
from hoptrace._guard import warn_once
from hoptrace._protocol import spool

_TIMEOUT_S = 10.0
_RETRY_AFTER_S = 2.0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following a redirect turns the POST into a GET, whose success would lose the spans."""

    def redirect_request(self, *args: object) -> None:
        return None


class Delivery:
    def __init__(self, store: Path, url: str | None) -> None:
        self.store = store
        self.url = url
        self._writer = spool.Writer(store, spool.addressee(url), _settings.spool_limit_bytes())
        self._retry_at = 0.0
        self._look_at = 0.0
        self._losses = Losses()

    def spool(self, requests: list[Request]) -> bool:
        """False if any was dropped."""
        is_whole = True
        for request in requests:
            try:
                self._writer.append([request.body])
            except OSError as error:
                cause = error.strerror or str(error)
                warn_once("spool", f"dropping spans, since they cannot go to {self.store}: {cause}")
                self._losses.add(request.spans, cause)
                is_whole = False
            self._look_at = 0.0
        self._report_losses()
        return is_whole

    def _report_losses(self) -> None:
        if self._losses.is_news:
            with suppress(OSError):
                self._writer.replace(self._losses.id, [self._losses.notice()])
                self._losses.is_news = False

    def post(self, body: bytes) -> bool:
        if self.url is None or time.monotonic() < self._retry_at:
            return False
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/x-protobuf"})
        if token := _settings.token():
            request.add_header("Authorization", f"Bearer {token}")
        try:
            with urllib.request.build_opener(_NoRedirects).open(
                request, timeout=_TIMEOUT_S
            ) as reply:
                reply.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._retry_at = time.monotonic() + _RETRY_AFTER_S
            warn_once("post", f"{self.url} took no spans ({error}); they wait in {self.store}")
            return False
        return True

    def retry_now(self) -> None:
        self._retry_at = self._look_at = 0.0

    def forward(self) -> None:
        """Send the endpoint what the spool holds for it, from this process or another."""
        now = time.monotonic()
        if self.url is None or now < max(self._retry_at, self._look_at):
            return
        self._look_at = now + _RETRY_AFTER_S
        if self._losses.is_news and self.post(self._losses.notice()):
            self._losses.is_news = False
        for waiting in sorted((self.store / "spool").glob(f"{spool.addressee(self.url)}-*")):
            if waiting.suffix not in (spool.OPEN, spool.CLAIMED, spool.OWED):
                continue
            if (path := spool.claim(waiting)) and not self._forward_file(path):
                return

    def _forward_file(self, path: Path) -> bool:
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
