"""Gets encoded spans to the endpoint if there is one, and otherwise to the spool."""

import http.client
import time
import urllib.request
from pathlib import Path

from hoptrace import _spool
from hoptrace._guard import Guard, warn_once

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
        self._writer = _spool.Writer(store, _spool.addressee(url))
        self._retry_at = 0.0
        self._owes = url is not None  # An earlier process may have left spans for this endpoint.

    def spool(self, requests: list[bytes]) -> bool:
        with Guard(f"write to {self.store}, so spans are being lost"):
            self._writer.append(requests)
            self._owes = self.url is not None
            return True
        return False

    def post(self, body: bytes, timeout_s: float = _TIMEOUT_S) -> bool:
        if self.url is None or time.monotonic() < self._retry_at:
            return False
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/x-protobuf"})
        try:
            with urllib.request.build_opener(_NoRedirects).open(
                request, timeout=timeout_s
            ) as reply:
                reply.read()
        except (OSError, http.client.HTTPException) as error:
            self._retry_at = time.monotonic() + _RETRY_AFTER_S
            warn_once("post", f"{self.url} took no spans ({error}); they wait in {self.store}")
            return False
        return True

    def retry_now(self) -> None:
        self._retry_at = 0.0

    def forward(self) -> None:
        """Send the endpoint what the spool holds for it."""
        if not self._owes or time.monotonic() < self._retry_at:
            return
        self._owes = False
        for waiting in sorted((self.store / "spool").glob(f"{_spool.addressee(self.url)}-*")):
            if waiting.suffix not in (_spool.OPEN, _spool.CLAIMED, _spool.OWED):
                continue
            if (path := _spool.claim(waiting)) and not self._forward_file(path):
                self._owes = True
                return

    def _forward_file(self, path: Path) -> bool:
        try:
            if not all(self.post(body) for body in _spool.read(path)):
                return False
            path.unlink()
        except FileNotFoundError:
            return False
        except _spool.DamagedError:
            path.rename(path.with_suffix(".damaged"))
        except _spool.NewerFormatError:
            pass
        return True
