"""The rules for who may send and read spans, which the collector and the dashboards share."""

import base64
import hmac
import ipaddress
import json
import re
from dataclasses import asdict, dataclass, field
from typing import Self

from hoptrace_analysis.errors import HoptraceError

_TOKEN = re.compile(r"[!-~]+")
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
# Public DNS never resolves these, so a website cannot be served under such a name.
_PRIVATE_SUFFIXES = (".localhost", ".internal", ".local")


@dataclass(frozen=True, slots=True)
class Access:
    """The address that a server listens on, and the tokens and Host names that it accepts."""

    host: str = "127.0.0.1"
    # `token` allows reading and sending. `ingest_token` allows only sending.
    token: str | None = field(default=None, repr=False)
    ingest_token: str | None = field(default=None, repr=False)
    # True with --no-auth: no token is needed, even on an address other than loopback.
    is_open: bool = False
    # Additional Host names to accept when there is no token.
    names: tuple[str, ...] = ()

    @classmethod
    def from_options(
        cls,
        host: str = "127.0.0.1",
        token: str | None = None,
        ingest_token: str | None = None,
        is_open: bool = False,
        names: list[str] | tuple[str, ...] | None = None,
    ) -> Self:
        """Build the rules from the user's options, rejecting unsafe or contradictory ones."""
        if any(value and not _TOKEN.fullmatch(value) for value in (token, ingest_token)):
            raise HoptraceError("a token has a space or is not ASCII; try `openssl rand -hex 24`")
        if ingest_token and (not token or token == ingest_token):
            raise HoptraceError(
                "an ingest token needs a different token for reading; set HOPTRACE_TOKEN or --token"
            )
        if token and is_open:
            raise HoptraceError("--no-auth and a token contradict each other; use only one")
        if not token and not is_open and not is_loopback(host):
            raise HoptraceError(
                f"on {host or 'every address'}, other machines could read your prompts; "
                "set HOPTRACE_TOKEN or --token, or allow that with --no-auth"
            )
        host_names = tuple(_host_name(name) or name for name in names or ())
        return cls(host, token or None, ingest_token or None, is_open, host_names)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.from_options(**json.loads(text))

    def allows_read(self, token: str) -> bool:
        return self.token is None or matches_secret(token, self.token)

    def allows_send(self, token: str) -> bool:
        return self.allows_read(token) or matches_secret(token, self.ingest_token)

    def allows_host(self, host_header: str) -> bool:
        """Check a Host header, to prevent DNS rebinding.

        A website can point its own name at this machine. It cannot get the token that way, so with
        a token every name is allowed.
        """
        name = _host_name(host_header)
        if self.token is not None or is_loopback(name) or name in (*self.names, self.host):
            return True
        is_private = "." not in name or name.endswith(_PRIVATE_SUFFIXES) or _is_ip_address(name)
        return self.is_open and bool(name) and is_private


def parse_token(authorization: str) -> str:
    """Return the token in an Authorization header, or "" if there is none.

    It is a Bearer token or a Basic password, which is how Langfuse's SDK sends its key.
    """
    scheme, _, credentials = authorization.strip().partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip() if scheme.lower() == "bearer" else ""
    try:
        return base64.b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return ""


def matches_secret(token: str, secret: str | None) -> bool:
    """Compare in constant time. An unset secret matches nothing."""
    return bool(secret and hmac.compare_digest(token.encode(errors="replace"), secret.encode()))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def _host_name(header: str) -> str:
    match = _HOST_HEADER.fullmatch(header.strip().lower())
    return (match[1] or match[2]).removesuffix(".") if match else ""


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
