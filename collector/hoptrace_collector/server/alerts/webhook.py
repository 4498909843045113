"""Posts messages to a webhook, in order. Its URL is a secret, so no error or log line has it."""

import base64
import http.client
import ipaddress
import json
import logging
import re
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.server.alerts.state import AlertState, Message

_log = logging.getLogger("hoptrace")
_TIMEOUT_S = 30.0
_POLL_S = 0.2
_PAUSE_S = 1.0  # Slack takes one message a second.
_MAX_BACKOFF_S = 60.0
_MAX_RETRY_AFTER_S = 3600.0
_DRAIN_S = 10.0
# These statuses blame the message, which must not hold up the others for ever.
_BAD_MESSAGE = (400, 413, 422)
_MAX_REFUSALS = 5


class _Failure(NamedTuple):
    cause: str
    status: int | None = None
    retry_after_s: float = 0.0


def parse_url(url: str, flag: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url := url.strip())
        is_plain = re.fullmatch("[!-~]+", url) and parts.port != 0
        if is_plain and parts.scheme in ("http", "https") and parts.hostname:
            parts.hostname.encode("idna")
            return parts
    raise HoptraceError(
        f"{flag} is not a valid URL; give one that starts with https:// or http://, "
        "with spaces and other special characters percent-encoded"
    )


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and seem to succeed without its message."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


class Webhook:
    def __init__(self, url: str) -> None:
        parts = parse_url(url, "--webhook")
        self._headers = {"Content-Type": "application/json", "User-Agent": "hoptrace"}
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        proxies = urllib.request.ProxyHandler({} if _is_loopback(parts.hostname or "") else None)
        self._opener = urllib.request.build_opener(proxies, _NoRedirects)

    def post(self, message: Message) -> _Failure | None:
        try:
            request = urllib.request.Request(self._url, json.dumps(message).encode(), self._headers)
            with self._opener.open(request, timeout=_TIMEOUT_S):
                return None
        except urllib.error.HTTPError as error:
            with error:
                cause = f"it answered {error.code} {http.client.responses.get(error.code, '')}"
                return _Failure(cause.strip(), error.code, _seconds(error.headers["Retry-After"]))
        except Exception as error:
            return _Failure(_describe(error))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _seconds(retry_after: str | None) -> float:
    """Read a Retry-After header, which has either seconds or a date."""
    text = (retry_after or "").strip()
    try:
        is_number = re.fullmatch(r"\d+(\.\d+)?", text)
        wait_s = float(text) if is_number else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
    return min(wait_s, _MAX_RETRY_AFTER_S)


def _describe(error: Exception) -> str:
    """Name the error without its own message, which may quote the URL."""
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed: {getattr(cause, 'reason', None) or type(cause).__name__}"
    if isinstance(cause, TimeoutError):
        return f"no answer in {_TIMEOUT_S:g} s"
    return (cause.strerror if isinstance(cause, OSError) else None) or type(cause).__name__


@contextmanager
def deliver_continuously(webhook: Webhook, state: AlertState) -> Iterator[None]:
    """Post the unsent messages for the length of the block. What is left waits for a restart."""
    stopping = threading.Event()
    # A daemon, so that a receiver that never answers cannot keep the collector from stopping.
    thread = threading.Thread(None, _deliver, "webhook", (webhook, state, stopping), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_DRAIN_S)
        state.close()


def _deliver(webhook: Webhook, state: AlertState, stopping: threading.Event) -> None:
    wait_s, backoff_s, refusals, last_cause = 0.0, _PAUSE_S, 0, None
    while not stopping.wait(wait_s):
        if (message := state.next_unsent()) is None:
            wait_s = _POLL_S
            continue
        failure = webhook.post(message)
        refusals += failure is not None and failure.status in _BAD_MESSAGE
        if failure and refusals < _MAX_REFUSALS:
            if failure.cause != last_cause:
                _log.warning("cannot post to the webhook (%s); retrying", failure.cause)
            wait_s, last_cause = max(backoff_s, failure.retry_after_s), failure.cause
            backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S)
            continue
        if failure:
            _log.error("dropped an alert that the webhook keeps refusing (%s)", failure.cause)
        elif last_cause:
            _log.warning("the webhook works again")
        state.remove_unsent(message)
        wait_s, backoff_s, refusals, last_cause = _PAUSE_S, _PAUSE_S, 0, None
