"""Posts to an OTLP/HTTP endpoint, and says what its reply means under the OTLP specification."""

import email.utils
import http.client
import ipaddress
import json
import ssl
import time
import urllib.error
import urllib.request
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from hoptrace import _settings

_TIMEOUT_S = 10.0
_PROTOBUF = "application/x-protobuf"
_RETRYABLE = (429, 502, 503, 504)
# Only these redirects keep the method and the body. The others would turn the POST into a GET.
_REDIRECTS = (307, 308)
_MAX_REDIRECTS = 5
_MAX_REPLY_BYTES = 4 * 2**20
_MAX_RETRY_AFTER_S = 3600.0
_MAX_MESSAGE_CHARS = 200


class Outcome(Enum):
    ACCEPTED = auto()
    RETRY = auto()  # No collector has answered, or it asks for the request again later.
    TOO_LARGE = auto()
    BAD_DATA = auto()  # The request itself is at fault, so it must never be sent again.
    REFUSED = auto()  # Also final, but the cause may be the token or the server.


class Reply(NamedTuple):
    outcome: Outcome
    cause: str = ""
    retry_after_s: float = 0.0
    rejected_spans: int = 0  # Of an accepted request. They must not be sent again.
    is_unreachable: bool = False  # The request was not sent, so it cannot be at fault.


class Endpoint:
    def __init__(self, url: str) -> None:
        self._url = url
        # Kept, because from Python 3.12 each new opener for HTTPS loads all the certificates.
        self._openers: dict[tuple[bool, bool], urllib.request.OpenerDirector] = {}

    def post(self, body: bytes) -> Reply:
        url = self._url
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                with self._open(url, body) as response:
                    location = response.headers.get("Location")
                    if response.status not in _REDIRECTS or not location:
                        return _read_reply(response)
                url = urljoin(url, location)
        except urllib.error.URLError as error:
            return Reply(Outcome.RETRY, str(error), is_unreachable=True)
        except (OSError, ValueError, http.client.HTTPException) as error:
            return Reply(Outcome.RETRY, str(error))
        return Reply(Outcome.RETRY, "too many redirects")

    def _open(self, url: str, body: bytes) -> http.client.HTTPResponse:
        target, original = urlsplit(url), urlsplit(self._url)
        is_https = target.scheme == "https"
        if not is_https and (target.scheme != "http" or original.scheme == "https"):
            raise ValueError(f"it redirects to {url}, which is not safe to follow")
        request = urllib.request.Request(url, body, {"Content-Type": _PROTOBUF})
        is_upgrade = is_https and target.hostname == original.hostname and original.scheme == "http"
        if (token := _settings.token()) and (target.netloc == original.netloc or is_upgrade):
            request.add_header("Authorization", f"Bearer {token}")
        key = _is_loopback(target.hostname or ""), is_https
        if key not in self._openers:
            self._openers[key] = _build_opener(*key)
        response: http.client.HTTPResponse = self._openers[key].open(request, timeout=_TIMEOUT_S)
        return response


class _HTTPConnection(http.client.HTTPConnection):
    """Reads the reply even if the server has hung up before the end of the request.

    A server may refuse a request for its size or its token without reading its body.
    """

    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        with suppress(ConnectionError, ssl.SSLEOFError):
            super().send(data)


class _HTTPSConnection(_HTTPConnection, http.client.HTTPSConnection):
    pass


class _HTTPHandler(urllib.request.HTTPHandler):
    def do_open(self, http_class: Any, req: Any, **options: Any) -> http.client.HTTPResponse:
        return super().do_open(_HTTPConnection, req, **options)


class _HTTPSHandler(urllib.request.HTTPSHandler):
    def do_open(self, http_class: Any, req: Any, **options: Any) -> http.client.HTTPResponse:
        return super().do_open(_HTTPSConnection, req, **options)


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _build_opener(is_loopback: bool, is_https: bool) -> urllib.request.OpenerDirector:
    """Return an opener that follows no redirect and raises for no status."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(_HTTPHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    if is_https or not is_loopback:
        opener.add_handler(_HTTPSHandler())
    if not is_loopback:  # A proxy cannot reach this machine's loopback, but would see the token.
        opener.add_handler(urllib.request.ProxyHandler())
    return opener


def _read_reply(response: http.client.HTTPResponse) -> Reply:
    status, body = response.status, b""
    try:
        body = response.read(_MAX_REPLY_BYTES)
    except (OSError, http.client.HTTPException):
        if status < 400:  # For an error, the status alone says enough.
            raise
    content_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if 200 <= status < 300:
        partial = _partial_success(content_type, body)
        if partial is None:
            return Reply(Outcome.RETRY, f"its reply is not OTLP, but {content_type or 'untyped'}")
        cause = partial.error_message[:_MAX_MESSAGE_CHARS]
        return Reply(Outcome.ACCEPTED, cause, rejected_spans=max(partial.rejected_spans, 0))
    cause = f"HTTP {status} {_error_message(content_type, body) or response.reason}".strip()
    if status in _RETRYABLE or status < 400:
        return Reply(Outcome.RETRY, cause, _retry_after_s(response.headers.get("Retry-After", "")))
    outcomes = {400: Outcome.BAD_DATA, 422: Outcome.BAD_DATA, 413: Outcome.TOO_LARGE}
    return Reply(outcomes.get(status, Outcome.REFUSED), cause)


def _partial_success(content_type: str, body: bytes) -> ExportTracePartialSuccess | None:
    """Parse a successful reply. Return None if it is something else, such as a login page."""
    reply = ExportTraceServiceResponse()
    try:
        if content_type == _PROTOBUF:
            reply.ParseFromString(body)
        elif content_type == "application/json" and body:
            # The specification asks for the request's encoding, but some servers answer in JSON.
            if not isinstance(fields := json.loads(body), dict):
                return None
            json_format.ParseDict(fields, reply, ignore_unknown_fields=True)
            if fields.get("error") and not reply.HasField("partial_success"):
                return None  # A gateway's refusal, in spite of its status.
        elif body or content_type == "text/html":
            return None
    except (DecodeError, json_format.ParseError, ValueError):
        return None
    return reply.partial_success


def _error_message(content_type: str, body: bytes) -> str:
    if content_type != _PROTOBUF:
        return ""
    try:
        # The body is a `google.rpc.Status`, whose code and message have this type's wire format.
        return ExportTracePartialSuccess.FromString(body).error_message[:_MAX_MESSAGE_CHARS]
    except DecodeError:
        return ""


def _retry_after_s(header: str) -> float:
    """Parse `Retry-After`, which is a number of seconds or a date. Return 0 if it is neither."""
    if header.strip().isdecimal():
        seconds = float(header)
    else:
        date = email.utils.parsedate_tz(header)
        seconds = email.utils.mktime_tz(date) - time.time() if date else 0.0
    return min(max(seconds, 0.0), _MAX_RETRY_AFTER_S)
