"""A planner that calls an agent as an MCP tool, over stdio. With an argument, it is the server."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.server import MCPServer

import hoptrace

hoptrace.init()
server = MCPServer("library")


@server.tool()
@hoptrace.agent
def librarian(topic: str) -> str:
    with hoptrace.llm("gpt-4.1") as call:
        call.usage(input_tokens=1000, output_tokens=0)
    return f"sources on {topic}"


@hoptrace.agent
async def planner():
    # An MCP client passes on almost none of its environment unless it is told to.
    command = StdioServerParameters(command=sys.executable, args=[__file__, "-"], env=os.environ)
    async with Client(command) as client:
        return (await client.call_tool("librarian", {"topic": "heat pumps"})).content[0].text


server.run() if sys.argv[1:] else print(asyncio.run(planner()))
