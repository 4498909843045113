"""A session that reaches a store through its running collector, over HTTP."""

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
from hoptrace_collector.store.retention.removal import RemovalRequest, RemovalResult

QUERY_ROUTE = "/internal/query"
REMOVE_ROUTE = "/internal/remove"
INSTANCE_HEADER = "hoptrace-instance"
_OVERLOAD_RETRY_S = 30


class _BusyError(HoptraceError):
    """The collector answered 503, so the request may succeed if it is sent again."""


class RemoteSession:
    def __init__(self, url: str, token: str | None = None) -> None:
        self._should_catch_up = True
        self._token = token or _settings.token()
        self.url = url.rstrip("/").removesuffix("/v1/traces")
        try:
            urllib.parse.urlsplit(url).port  # noqa: B018
        except ValueError as error:
            raise HoptraceError(f"{url} is not a valid URL ({error}); check it") from None
        # Disable proxies, or HTTP_PROXY would capture even requests to this machine.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def instance(self) -> str | None:
        """Return the random id of the collector process that answers at this URL."""
        with self._request("/healthz?instance", None, timeout_s=2) as reply:
            return reply.headers.get(INSTANCE_HEADER)

    def add(self, spans: list[Span]) -> None:
        """Send spans as OTLP, retrying for a while if the collector is overloaded."""
        self.catch_up()
        for body in encode.encode_requests(spans):
            deadline = time.monotonic() + _OVERLOAD_RETRY_S
            while True:
                try:
                    self._request("/v1/traces", body).close()
                    break
                except _BusyError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.5)

    def remove(self, removal: RemovalRequest) -> RemovalResult:
        with self._request(REMOVE_ROUTE, json.dumps(asdict(removal)).encode()) as reply:
            return RemovalResult(**json.load(reply))

    def catch_up(self) -> None:
        """Make the next query wait until the facts are up to date.

        Only that query waits: under load, catching up before every query would make a report slow.
        """
        self._should_catch_up = True

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        request = {"sql": sql, "parameters": dict(parameters), "catch_up": self._should_catch_up}
        body = json.dumps(request, default=str).encode()
        with self._request(QUERY_ROUTE, body) as reply:
            self._should_catch_up = False
            try:
                return pa.ipc.open_stream(reply.read()).read_all()
            except (pa.ArrowInvalid, OSError, http.client.HTTPException):
                raise HoptraceError(
                    f"{self.url} did not answer as a hoptrace collector does; check the URL"
                ) from None

    def _request(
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
                error_type = _BusyError if error.code == 503 else HoptraceError
                raise error_type(self._error_message(error)) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise HoptraceError(
                f"no collector answers at {self.url} ({cause}); start one with `hoptrace serve`"
            ) from None
        return reply

    def _error_message(self, error: urllib.error.HTTPError) -> str:
        try:
            return str(json.load(error)["message"])
        except (ValueError, LookupError, TypeError, OSError):
            return f"{self.url} answered {error.code} {error.reason}; is it a collector?"
