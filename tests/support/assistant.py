"""An assistant's side of `hoptrace mcp`: the SDK's client, talking to the real command."""

import json
import os
import re
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from support.processes import HOPTRACE

MAX_BYTES = 16_000


@dataclass
class Reply:
    text: str
    is_error: bool

    def __post_init__(self):
        """Every reply is held to the bound, and to having at most one block of JSON lines."""
        assert len(self.text.encode()) <= MAX_BYTES
        before, _, rest = self.text.partition("<trace_data>\n")
        block, _, after = rest.partition("\n</trace_data>")
        assert "<" not in before + block + after
        self.rows = [json.loads(line) for line in block.splitlines()]
        self.notes = before + after
        more = re.search(r"repeat the call with (\{.*\})", after)
        self.next = more and json.loads(more[1])

    def all(self, label):
        return [row[label] for row in self.rows if isinstance(row, dict) and label in row]

    def one(self, label):
        [value] = self.all(label)
        return value


class Assistant:
    def __init__(self, portal, session):
        self.portal, self.session = portal, session
        self.greeting = _on_the_wire(portal.call(session.initialize))

    def tools(self):
        return _on_the_wire(self.portal.call(self.session.list_tools))["tools"]

    def attempt(self, tool, **arguments):
        result = _on_the_wire(self.portal.call(self.session.call_tool, tool, arguments))
        [content] = result["content"]
        return Reply(content["text"], result["isError"])

    def call(self, tool, **arguments):
        reply = self.attempt(tool, **arguments)
        assert not reply.is_error, reply.text
        return reply

    def error(self, tool, **arguments):
        reply = self.attempt(tool, **arguments)
        assert reply.is_error, reply.text
        return reply.one("error")

    def pages(self, tool, **arguments):
        """Follows what each answer says about getting more."""
        replies = [self.call(tool, **arguments)]
        while replies[-1].next:
            replies.append(self.call(tool, **arguments | replies[-1].next))
        return replies


def _on_the_wire(model):
    return model.model_dump(by_alias=True)


@contextmanager
def assistant(store, stderr=None, command=HOPTRACE, **environment):
    program, *arguments = map(str, [*command, "mcp", "--store", store])
    server = StdioServerParameters(command=program, args=arguments, env=os.environ | environment)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(stdio_client(server, stderr or sys.__stderr__)) as pipes,
        portal.wrap_async_context_manager(ClientSession(*pipes)) as session,
    ):
        yield Assistant(portal, session)
