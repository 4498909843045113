"""The `mcp` command."""

import sys

from hoptrace_cli.commands.options import Store
from hoptrace_cli.render.output.stderr import note


def mcp(store: Store = None) -> None:
    """Serve read-only tools to a coding assistant, over MCP.

    The assistant starts this command, and talks to it on standard input and output.

    Example: claude mcp add hoptrace -- hoptrace mcp --store "$PWD/.hoptrace"
    """
    from hoptrace_cli.mcp.server import serve
    from hoptrace_collector.client.query import resolve_target

    target = resolve_target(store)
    if sys.stdin.isatty():
        note("waiting for an MCP client; add this command to your assistant. Ctrl-D stops it")
    serve(target)
