"""Middleware for the dashboards that checks the Host, Origin and token of every request."""

import hmac
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hoptrace_collector.server.access import Access, matches_secret, parse_token

_MAX_FORM_BYTES = 4096
_COOKIE_MAX_AGE_S = 30 * 86_400
# Even if text from a trace is ever rendered as an image, the browser fetches nothing from other
# sites.
_CONTENT_SECURITY_POLICY = "img-src 'self' data: blob:; frame-ancestors 'self'"
_TOKEN_CHANGED = "The token has changed since you signed in. Enter the new one."
_FORM = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in · hoptrace</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<body style="font: 16px system-ui; display: grid; place-content: center; min-height: 80vh">
<form method="post" style="display: grid; gap: 12px; width: 320px"><h1>hoptrace</h1>
<label for="token">{prompt}</label>
<input id="token" name="token" type="password" autofocus required style="padding: 8px">
<button style="padding: 8px">Sign in</button></form></html>"""


def guard_pages(app: ASGIApp, access: Access) -> ASGIApp:
    """Wrap the dashboards so that they follow the access rules, and offer a sign-in form."""
    return SignInMiddleware(app, access)


class SignInMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        # The cookie is derived from the token, so that the token is not stored in the browser.
        self._cookie_value = hmac.digest(
            (access.token or "").encode(), b"dashboards", "sha256"
        ).hex()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append(
                    "Content-Security-Policy", _CONTENT_SECURITY_POLICY
                )
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        reason = self._rejection_reason(connection)
        if reason is None and (scope.get("method"), scope["path"]) == ("POST", "/sign-out"):
            response = Response(status_code=204)
            response.delete_cookie(_cookie_name(connection), httponly=True)
            await response(scope, receive, send)
        elif reason is None and self._is_signed_in(connection):
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        elif reason is not None:
            await PlainTextResponse(reason, 403)(scope, receive, send)
        else:
            await (await self._sign_in(Request(scope, receive)))(scope, receive, send_with_policy)

    def _rejection_reason(self, connection: HTTPConnection) -> str | None:
        host = connection.headers.get("host", "")
        if not self._access.allows_host(host):
            return "The dashboards do not accept this host name; start them with --allow-host.\n"
        origin = connection.headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return "The dashboards do not accept requests from other sites.\n"
        return None

    def _is_signed_in(self, connection: HTTPConnection) -> bool:
        token = parse_token(connection.headers.get("authorization", ""))
        cookie = connection.cookies.get(_cookie_name(connection), "")
        return self._access.allows_read(token) or matches_secret(cookie, self._cookie_value)

    async def _sign_in(self, request: Request) -> Response:
        """Show or process the form. It posts to the requested page, so links survive signing in."""
        if request.method != "POST":
            had_signed_in = _cookie_name(request) in request.cookies
            prompt = _TOKEN_CHANGED if had_signed_in else "Enter the collector's token."
            return HTMLResponse(_FORM.format(prompt=prompt), 401)
        form = b""
        async for chunk in request.stream():
            form += chunk
            if len(form) > _MAX_FORM_BYTES:
                break
        token = parse_qs(form.decode(errors="replace")).get("token", [""])[0]
        if not self._access.allows_read(token.strip()):
            return HTMLResponse(_FORM.format(prompt="That token cannot read. Try again."), 401)
        url = urlsplit(str(request.url))
        page = "/" + url.path.lstrip("/\\") + (f"?{url.query}" if url.query else "")
        response = RedirectResponse(page, 303)
        is_tls = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            _cookie_name(request),
            self._cookie_value,
            _COOKIE_MAX_AGE_S,
            secure=is_tls,
            httponly=True,
        )
        return response


def _cookie_name(connection: HTTPConnection) -> str:
    """Name the cookie by port: a host's ports share cookies, but each may have its own token."""
    return f"hoptrace-{(connection.scope.get('server') or ('', 0))[1]}"
