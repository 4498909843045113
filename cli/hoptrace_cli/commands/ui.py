"""The `ui` command."""

import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import AllowHost, Host, NoAuth, Store, Token

if TYPE_CHECKING:
    from hoptrace_collector.server.access import Access


def ui(
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Port to listen on. Default: 8501, or any free port."),
    ] = None,
    token: Token = None,
    no_auth: NoAuth = False,
    allow_host: AllowHost = None,
    store: Store = None,
) -> None:
    """Open the dashboards in a browser.

    The dashboards work with or without a running collector.

    Example: hoptrace ui --port 8600
    """
    from hoptrace_collector.server.access import Access

    serve_dashboards(
        store, Access.from_options(host, token, is_open=no_auth, names=allow_host), port
    )


def serve_dashboards(
    store: str | None, access: "Access | None" = None, port: int | None = None
) -> None:
    """Start the dashboards, print their URL, and block until Ctrl-C."""
    from hoptrace_collector.client.query import open_query, resolve_target
    from hoptrace_collector.server.access import Access
    from hoptrace_collector.server.sockets import local_url
    from hoptrace_dashboards.server.launch import start_server

    access = access or Access()
    with open_query(target := resolve_target(store)):
        pass  # Report an unreadable store here, rather than in the browser.
    # Reset the handlers: a native library installs one with which Ctrl-C would not end the wait.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    with suppress(KeyboardInterrupt), start_server(target, access, port) as (child, bound_port):
        url = local_url(access.host, bound_port)
        print(f"The dashboards of {target} are at {url}\nPress Ctrl-C to stop.", flush=True)
        _open_browser(url)
        raise HoptraceError(f"the dashboards exited with status {child.wait()}; start them again")


def _open_browser(url: str) -> None:
    """Open a browser only if there is a display, or Python would start a text browser here."""
    import threading
    import webbrowser

    has_display = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {
        name for name, value in os.environ.items() if value
    }
    if has_display and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
