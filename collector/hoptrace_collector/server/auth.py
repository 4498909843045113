"""Applies the access rules to the collector's requests."""

import secrets
from collections.abc import Mapping

from hoptrace_collector.server.access import Access, matches_secret, parse_token
from hoptrace_collector.server.errors import RejectedError


class Authenticator:
    """Each check raises `RejectedError` if the request is not allowed."""

    def __init__(self, access: Access) -> None:
        self._access = access
        # This token is published in the store's folder with the collector's address. Anyone who can
        # read it there could also open the database file.
        self.local_token = secrets.token_hex(16)

    def reject_browsers(self, headers: Mapping[str, str]) -> None:
        """Reject requests from web pages. Browsers send an Origin header, and exporters do not."""
        if "origin" in headers:
            raise RejectedError(403, "this collector does not accept requests from web pages")
        host = headers.get("host", "")
        if not self._access.allows_host(host):
            raise RejectedError(
                403,
                f"this collector does not accept the host {host[:80]!r}; "
                "start it with --allow-host",
            )

    def authorise_send(self, authorization: str | None) -> None:
        token = parse_token(authorization or "")
        if not (self._access.allows_send(token) or matches_secret(token, self.local_token)):
            raise _unauthenticated_error(token)

    def authorise_read(self, authorization: str | None) -> None:
        token = parse_token(authorization or "")
        if self._access.allows_read(token) or matches_secret(token, self.local_token):
            return
        if self._access.allows_send(token):
            raise RejectedError(
                403, "an ingest token cannot read; set HOPTRACE_TOKEN to the read token"
            )
        raise _unauthenticated_error(token)


def _unauthenticated_error(token: str) -> RejectedError:
    cause = "the token is wrong" if token else "this collector needs a token"
    return RejectedError(401, f"{cause}; set HOPTRACE_TOKEN, or send `Authorization: Bearer TOKEN`")
