"""Who may send spans, and who may read them. The collector and the dashboards share these rules."""

import base64
import hmac
import ipaddress
import json
import re
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Self

from hoptrace_analysis.errors import HoptraceError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

_TOKEN = re.compile(r"[!-~]+")
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
# No public DNS answers for these, so a web page cannot have such a name for its own.
_PRIVATE_SUFFIXES = (".localhost", ".internal", ".local")


@dataclass(frozen=True, slots=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    ingest_token: str | None = field(default=None, repr=False)
    is_open: bool = False
    # Further Host names to answer to where there is no token.
    names: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        host: str = "127.0.0.1",
        token: str | None = None,
        ingest_token: str | None = None,
        is_open: bool = False,
        names: list[str] | tuple[str, ...] | None = None,
    ) -> Self:
        if any(each and not _TOKEN.fullmatch(each) for each in (token, ingest_token)):
            raise HoptraceError("a token has a space or is not ASCII; try `openssl rand -hex 24`")
        if ingest_token and (not token or token == ingest_token):
            raise HoptraceError(
                "an ingest token needs another token for reading; set HOPTRACE_TOKEN or --token"
            )
        if token and is_open:
            raise HoptraceError("--no-auth and a token contradict each other; leave out one")
        if not token and not is_open and not is_loopback(host):
            raise HoptraceError(
                f"on {host or 'every address'}, other machines could read your prompts; "
                "set HOPTRACE_TOKEN or --token, or go without by --no-auth"
            )
        known = tuple(_host_name(name) or name for name in names or ())
        return cls(host, token or None, ingest_token or None, is_open, known)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.checked(**json.loads(text))

    def lets_read(self, offered: str) -> bool:
        return self.token is None or same(offered, self.token)

    def lets_send(self, offered: str) -> bool:
        return self.lets_read(offered) or same(offered, self.ingest_token)

    def answers_to(self, host_header: str) -> bool:
        """A page can point its own name at this machine. It cannot come by the token that way."""
        name = _host_name(host_header)
        if self.token is not None or is_loopback(name) or name in (*self.names, self.host):
            return True
        is_private = "." not in name or name.endswith(_PRIVATE_SUFFIXES) or _is_address(name)
        return self.is_open and bool(name) and is_private


def offered_token(authorization: str) -> str:
    """A bearer token, or the password of Basic, which is how Langfuse's SDK sends its key."""
    scheme, _, credentials = authorization.strip().partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip() if scheme.lower() == "bearer" else ""
    try:
        return base64.b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return ""


def same(offered: str, secret: str | None) -> bool:
    return bool(secret and hmac.compare_digest(offered.encode(errors="replace"), secret.encode()))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def guard_pages(app: "ASGIApp", access: Access) -> "ASGIApp":
    from hoptrace_collector.server.sign_in import Gate

    return Gate(app, access)


def _host_name(header: str) -> str:
    found = _HOST_HEADER.fullmatch(header.strip().lower())
    return (found[1] or found[2]).removesuffix(".") if found else ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
