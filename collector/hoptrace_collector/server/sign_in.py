"""Stands before the dashboards: checks the Host, the Origin and the token of every request."""

import hmac
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hoptrace_collector.server.access import Access, offered_token, same

_MAX_FORM_BYTES = 4096
_SIGNED_IN_S = 30 * 86_400
# Should trace text ever be taken for an image, the browser still fetches nothing from outside.
_POLICY = "img-src 'self' data: blob:; frame-ancestors 'self'"
_FORM = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in · hoptrace</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<body style="font: 16px system-ui; display: grid; place-content: center; min-height: 80vh">
<form method="post" style="display: grid; gap: 12px; width: 320px"><h1>hoptrace</h1>
<label for="token">{prompt}</label>
<input id="token" name="token" type="password" autofocus required style="padding: 8px">
<button style="padding: 8px">Sign in</button></form></html>"""


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._pass = hmac.digest((access.token or "").encode(), b"dashboards", "sha256").hex()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", _POLICY)
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        visitor = HTTPConnection(scope)
        objection = self._objection(visitor)
        if objection is None and self._is_signed_in(visitor):
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        elif objection is not None:
            await PlainTextResponse(objection, 403)(scope, receive, send)
        else:
            await (await self._sign_in(Request(scope, receive)))(scope, receive, send_with_policy)

    def _objection(self, visitor: HTTPConnection) -> str | None:
        host = visitor.headers.get("host", "")
        if not self._access.answers_to(host):
            return "The dashboards do not answer to this name; start them with --allow-host.\n"
        origin = visitor.headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return "The dashboards take no requests from other sites' pages.\n"
        return None

    def _is_signed_in(self, visitor: HTTPConnection) -> bool:
        offered = offered_token(visitor.headers.get("authorization", ""))
        held = visitor.cookies.get(_cookie(visitor), "")
        return self._access.lets_read(offered) or same(held, self._pass)

    async def _sign_in(self, request: Request) -> Response:
        """The form posts to the page that was asked for, so a link survives signing in."""
        if request.method != "POST":
            return HTMLResponse(_FORM.format(prompt="Enter the collector's token."), 401)
        form = b""
        async for chunk in request.stream():
            form += chunk
            if len(form) > _MAX_FORM_BYTES:
                break
        offered = parse_qs(form.decode(errors="replace")).get("token", [""])[0]
        if not self._access.lets_read(offered.strip()):
            return HTMLResponse(_FORM.format(prompt="That token cannot read. Try again."), 401)
        asked = urlsplit(str(request.url))
        page = "/" + asked.path.lstrip("/\\") + (f"?{asked.query}" if asked.query else "")
        response = RedirectResponse(page, 303)
        is_tls = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            _cookie(request), self._pass, _SIGNED_IN_S, secure=is_tls, httponly=True
        )
        return response


def _cookie(visitor: HTTPConnection) -> str:
    """Browsers share cookies between a host's ports, and each port may have its own token."""
    return f"hoptrace-{(visitor.scope.get('server') or ('', 0))[1]}"
