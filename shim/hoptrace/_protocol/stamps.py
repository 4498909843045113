"""Stamps: the record of which writes produced the value of a key in shared state.

A stamp is stored beside the value, as JSON. `v` is the format version (1), `digest` is the value's
digest, and `writes` is a list of [trace id, span id, agent, time in nanoseconds, size in bytes].
There are several writes once a value has been appended to or changed in place.
"""

import json
from typing import NamedTuple

from opentelemetry import trace

from hoptrace._protocol.links import handoff_link

_MAX_WRITES = 100
# A stamp as a backend stores it, or None if the key has none.
StoredStamp = str | bytes | None


class Write(NamedTuple):
    """One write. It is stored as a JSON array, so the order of the fields must not change."""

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
        """The span id of the last write, or "" if there is none."""
        return self.writes[-1].span_id if self.writes else ""

    def to_json(self) -> str:
        return json.dumps({"v": 1, "digest": self.digest, "writes": self.writes[-_MAX_WRITES:]})


def parse(text: StoredStamp) -> Stamp:
    """Parse a stamp. A missing one, or one in a newer format, is empty: its writer is unknown."""
    fields = json.loads(text) if text else {}
    if fields.get("v") != 1:
        return Stamp()
    return Stamp(fields["digest"], tuple(Write(*write[:5]) for write in fields["writes"]))
