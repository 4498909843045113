"""A stamp says which writes made a key's value. It is stored beside the value, as JSON.

`v` is the format (1), `digest` that of the value, and `writes` a list of [trace id, span id,
agent, nanoseconds, bytes]. There are several once a value has been appended to or changed in place.
"""

import json
from typing import NamedTuple

from opentelemetry import trace

from hoptrace._protocol.links import handoff_link

_MAX_WRITES = 100


class Write(NamedTuple):
    trace_id: str
    span_id: str
    agent: str | None
    at_ns: int
    size: int | None

    def link(self) -> trace.Link:
        span = trace.SpanContext(int(self.trace_id, 16), int(self.span_id, 16), is_remote=True)
        return handoff_link("state", span, self.agent, self.at_ns, self.size)


class Stamp(NamedTuple):
    digest: str | None = None
    writes: tuple[Write, ...] = ()

    @property
    def version(self) -> str:
        return self.writes[-1].span_id if self.writes else ""

    def text(self) -> str:
        return json.dumps({"v": 1, "digest": self.digest, "writes": self.writes[-_MAX_WRITES:]})


def parse(text: str | bytes | None) -> Stamp:
    """A stamp that is missing, or of a later format, says that the writer is unknown."""
    fields = json.loads(text) if text else {}
    if fields.get("v") != 1:
        return Stamp()
    return Stamp(fields["digest"], tuple(Write(*write[:5]) for write in fields["writes"]))
