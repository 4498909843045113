"""The command that serves the dashboards."""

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

app = typer.Typer()


@app.command()
def ui(
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8501, or any if that is taken.")
    ] = None,
    token: Token = None,
    no_auth: NoAuth = False,
    allow_host: AllowHost = None,
    store: Store = None,
) -> None:
    """Open the dashboards in a browser.

    They need no collector, and work beside one. Example: hoptrace ui --port 8600
    """
    from hoptrace_collector.server.access import Access

    serve_pages(store, Access.checked(host, token, is_open=no_auth, names=allow_host), port)


def serve_pages(store: str | None, access: "Access | None" = None, port: int | None = None) -> None:
    """Prints their URL, and blocks until Ctrl-C."""
    from hoptrace_collector.client.query import locate, open_query
    from hoptrace_collector.server.access import Access
    from hoptrace_collector.server.sockets import local_url
    from hoptrace_dashboards.server.launch import started

    access = access or Access()
    with open_query(target := locate(store)):
        pass  # A store that cannot be read is better told of here than in the browser.
    # Set afresh: under the handler that a native library leaves, Ctrl-C would not end the wait.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), started(target, access, port) as (child, bound):
        url = local_url(access.host, bound)
        print(f"The dashboards of {target} are at {url}\nCtrl-C stops them.", flush=True)
        _open_browser(url)
        raise HoptraceError(f"the dashboards ended with status {child.wait()}; start them again")


def _open_browser(url: str) -> None:
    """Without a display, Python would start a text browser in this very terminal."""
    import threading
    import webbrowser

    has_display = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {
        name for name, value in os.environ.items() if value
    }
    if has_display and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
