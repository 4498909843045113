"""The child process that `launch` starts: Streamlit under uvicorn, on its parent's socket."""

import json
import os
import socket
import sys
import threading

from hoptrace_collector.server.access import Access, guard_pages

# These win over any config.toml or STREAMLIT_* variable that the user has for other apps.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.showEmailPrompt": False,
    # The guard checks Host and Origin. Streamlit's own check would look our public address up.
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
    threading.Thread(target=_end_with_parent, daemon=True).start()

    import uvicorn
    from streamlit.web.bootstrap import load_config_options

    access = Access.from_json(settings["access"])
    load_config_options(_OPTIONS | {"server.address": access.host})

    from hoptrace_dashboards.server.app import application

    config = uvicorn.Config(
        guard_pages(application(settings["store"]), access),
        log_level="error",
        access_log=False,
        proxy_headers=False,
    )
    uvicorn.Server(config).run([socket.socket(fileno=settings["socket"])])


def _end_with_parent() -> None:
    """At once, whatever the other threads are doing: a store survives that at any moment."""
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
