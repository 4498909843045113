"""A running collector, as a session."""

import http.client
import json
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from hoptrace import _settings
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp import encode
from hoptrace_collector.store.retention.removal import Removal, Removed

QUERY_ROUTE = "/internal/query"
REMOVE_ROUTE = "/internal/remove"
INSTANCE_HEADER = "hoptrace-instance"
_OVERLOAD_PATIENCE_S = 30


class _BusyError(HoptraceError):
    pass


class Remote:
    def __init__(self, url: str, token: str | None = None) -> None:
        self._wants_latest = True
        self._token = token or _settings.token()
        self.url = url.rstrip("/").removesuffix("/v1/traces")
        try:
            urllib.parse.urlsplit(url).port  # noqa: B018
        except ValueError as error:
            raise HoptraceError(f"{url} is not a valid URL ({error}); check it") from None
        # With no proxies: HTTP_PROXY would otherwise capture calls to this very machine.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def instance(self) -> str | None:
        with self._open("/healthz", None, timeout_s=2) as reply:
            return reply.headers.get(INSTANCE_HEADER)

    def add(self, spans: list[Span]) -> None:
        self.catch_up()
        for body in encode.requests(spans):
            deadline = time.monotonic() + _OVERLOAD_PATIENCE_S
            while True:
                try:
                    self._open("/v1/traces", body).close()
                    break
                except _BusyError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.5)

    def remove(self, removal: Removal) -> Removed:
        with self._open(REMOVE_ROUTE, json.dumps(asdict(removal)).encode()) as reply:
            return Removed(**json.load(reply))

    def catch_up(self) -> None:
        """Done with the next query. Under load, doing so for each would make a report slow."""
        self._wants_latest = True

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        asked = {"sql": sql, "parameters": dict(parameters), "catch_up": self._wants_latest}
        body = json.dumps(asked, default=str).encode()
        with self._open(QUERY_ROUTE, body) as reply:
            self._wants_latest = False
            try:
                return pa.ipc.open_stream(reply.read()).read_all()
            except (pa.ArrowInvalid, OSError, http.client.HTTPException):
                raise HoptraceError(
                    f"{self.url} did not answer as a hoptrace collector does; check the URL"
                ) from None

    def _open(
        self, route: str, body: bytes | None, timeout_s: float | None = None
    ) -> http.client.HTTPResponse:
        request = urllib.request.Request(
            self.url + route, body, {"Content-Type": "application/json"}
        )
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            reply: http.client.HTTPResponse = self._opener.open(request, timeout=timeout_s)
        except urllib.error.HTTPError as error:
            with error:
                kind = _BusyError if error.code == 503 else HoptraceError
                raise kind(self._refusal(error)) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise HoptraceError(
                f"no collector answers at {self.url} ({cause}); start one with `hoptrace serve`"
            ) from None
        return reply

    def _refusal(self, error: urllib.error.HTTPError) -> str:
        try:
            return str(json.load(error)["message"])
        except (ValueError, LookupError, TypeError, OSError):
            return f"{self.url} answered {error.code} {error.reason}; is it a collector?"
