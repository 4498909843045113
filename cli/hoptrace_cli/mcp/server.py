"""Serves the tools on standard input and output. Only this module uses the MCP SDK.

It works with versions 1 and 2 of the SDK, because some agent frameworks require version 1. Models
are built from the protocol's own field names, which both versions accept.
"""

import os
from collections.abc import Awaitable, Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TextIO

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from hoptrace_cli.mcp.answer import MAX_BYTES
from hoptrace_cli.mcp.calls import call_tool
from hoptrace_cli.mcp.instructions import INSTRUCTIONS
from hoptrace_cli.mcp.tools import TOOLS

_Call = Callable[[types.CallToolRequestParams], Awaitable[types.CallToolResult]]
_READ_ONLY = {
    "readOnlyHint": True,
    "destructiveHint": False,
    "idempotentHint": True,
    "openWorldHint": False,
}


def serve(target: str | Path) -> None:
    """Answer requests until the client closes standard input."""
    anyio.run(_serve, target, _take_stdout())


def _take_stdout() -> TextIO:
    """Return a private copy of standard output, and send all other output to standard error."""
    private = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    return private


async def _serve(target: str | Path, stdout: TextIO) -> None:
    # A store takes one session at a time. The thread leaves the server free to answer pings.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def call(request: types.CallToolRequestParams) -> types.CallToolResult:
        text, is_error = await anyio.to_thread.run_sync(
            call_tool, target, request.name, request.arguments or {}, limiter=one_at_a_time
        )
        content = [{"type": "text", "text": text}]
        return types.CallToolResult.model_validate({"content": content, "isError": is_error})

    server = _sdk_1_server(call) if hasattr(Server, "call_tool") else _sdk_2_server(call)
    async with stdio_server(stdout=anyio.wrap_file(stdout)) as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


async def _list_tools(*_: object) -> types.ListToolsResult:
    tools = [
        {
            "name": tool.name,
            "description": f"{tool.description} An answer has at most {MAX_BYTES:,} bytes.",
            "inputSchema": tool.schema,
            "annotations": _READ_ONLY,
        }
        for tool in TOOLS.values()
    ]
    return types.ListToolsResult.model_validate({"tools": tools})


def _new_server(**handlers: Any) -> Any:
    version = metadata.version("hoptrace")
    return Server("hoptrace", version=version, instructions=INSTRUCTIONS, **handlers)


def _sdk_2_server(call: _Call) -> Any:
    server = _new_server(on_list_tools=_list_tools, on_call_tool=lambda _, request: call(request))
    # The default middleware records each call as a tool's span. Where tracing is on for every
    # process, reading the store would then add runs to it.
    server.middleware.clear()
    return server


def _sdk_1_server(call: _Call) -> Any:
    server = _new_server()
    wrap: Any = types.ServerResult

    async def on_list(_: object) -> Any:
        return wrap(await _list_tools())

    async def on_call(request: types.CallToolRequest) -> Any:
        return wrap(await call(request.params))

    server.request_handlers |= {types.ListToolsRequest: on_list, types.CallToolRequest: on_call}
    return server
