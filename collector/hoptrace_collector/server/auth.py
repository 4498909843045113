"""Applies the rules of access to the collector's requests."""

import secrets
from collections.abc import Mapping

from hoptrace_collector.server.access import Access, offered_token, same
from hoptrace_collector.server.errors import RefusedError


class Authenticator:
    def __init__(self, access: Access) -> None:
        self._access = access
        # Left in the store with the address: whoever can read that could open the file too.
        self.own_token = secrets.token_hex(16)

    def refuse_web_pages(self, headers: Mapping[str, str]) -> None:
        """Browsers say where a request comes from, and exporters do not."""
        if "origin" in headers:
            raise RefusedError(403, "this collector takes no requests from web pages")
        host = headers.get("host", "")
        if not self._access.answers_to(host):
            raise RefusedError(
                403, f"this collector does not answer to {host[:80]!r}; start it with --allow-host"
            )

    def let_send(self, authorization: str | None) -> None:
        offered = offered_token(authorization or "")
        if not (self._access.lets_send(offered) or same(offered, self.own_token)):
            raise _unknown(offered)

    def let_read(self, authorization: str | None) -> None:
        offered = offered_token(authorization or "")
        if self._access.lets_read(offered) or same(offered, self.own_token):
            return
        if self._access.lets_send(offered):
            raise RefusedError(403, "an ingest token cannot read; put the other in HOPTRACE_TOKEN")
        raise _unknown(offered)


def _unknown(offered: str) -> RefusedError:
    cause = "the token is wrong" if offered else "this collector needs a token"
    return RefusedError(401, f"{cause}; set HOPTRACE_TOKEN, or send `Authorization: Bearer TOKEN`")
