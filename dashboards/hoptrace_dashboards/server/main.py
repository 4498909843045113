"""The child process that `launch` starts: Streamlit under uvicorn, on its parent's socket."""

import json
import os
import socket
import sys
import threading

from hoptrace_collector.server.access import Access
from hoptrace_collector.server.sign_in import guard_pages

# These override any config.toml or STREAMLIT_* variable that the user has for other apps.
_STREAMLIT_OPTIONS = {
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.showEmailPrompt": False,
    # `guard_pages` checks Host and Origin. Streamlit's check would look up our public address.
    "server.enableCORS": False,
    "server.enableXsrfProtection": False,
    "server.allowedHosts": [],
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "client.allowedOrigins": [],
    "client.showErrorDetails": "type",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.level": "error",
    "runner.postScriptGC": False,  # It would walk a large run's graph after every click.
    "theme.font": "sans-serif",
    "theme.headingFont": "sans-serif",
    "theme.codeFont": "monospace",
    "theme.fontFaces": [],
    "theme.primaryColor": "#4263eb",
    "theme.light.backgroundColor": "#f6f7f9",
    "theme.dark.backgroundColor": "#111418",
}


def main() -> None:
    settings = json.loads(sys.stdin.readline() or sys.exit())
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    import uvicorn
    from streamlit.web.bootstrap import load_config_options

    access = Access.from_json(settings["access"])
    load_config_options(_STREAMLIT_OPTIONS | {"server.address": access.host})

    from hoptrace_dashboards.server.app import create_app

    config = uvicorn.Config(
        guard_pages(create_app(settings["store"], access.token is not None), access),
        log_level="error",
        access_log=False,
        proxy_headers=False,
    )
    uvicorn.Server(config).run([socket.socket(fileno=settings["socket"])])


def _exit_with_parent() -> None:
    """Exit as soon as the parent's pipe closes.

    It does not wait for the other threads, since a store survives a crash at any moment.
    """
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
