"""A span as it was received."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import orjson

SpanRef = tuple[str, str]  # trace id, span id


class Kind(IntEnum):
    UNSPECIFIED = 0
    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


# A log record is stored as a child of the span that it describes, with this scope.
LOG_SCOPE = "hoptrace.log"
# The name of a log record in which a collector notes data that it rejected.
INCIDENT = "hoptrace.incident"
# The attribute that replaces a span's content when that expires.
EXPIRED = "hoptrace.expired"
# The attribute that stands for a long prompt, in a span that a store has abridged.
ABRIDGED = "hoptrace.abridged"
STATUS_OK = 1
STATUS_ERROR = 2


@dataclass(slots=True, eq=False)
class Span:
    """A span, with ids in lower-case hex. An `end_ns` of 0 means that it has not ended yet."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    start_ns: int
    end_ns: int
    kind: int = Kind.INTERNAL
    status_code: int = 0
    status_message: str | None = None
    scope: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    # Each has `name`, `time_ns` and `attributes`.
    events: list[dict[str, Any]] = field(default_factory=list)
    # Each has `trace_id`, `span_id` and `attributes`.
    links: list[dict[str, Any]] = field(default_factory=list)
    resource: dict[str, Any] = field(default_factory=dict)
    # OTLP's remaining fields, where set: the scope's version, dropped counts, the trace state.
    extra: dict[str, Any] = field(default_factory=dict)


JSON_FIELDS = ("attributes", "events", "links", "resource", "extra")


def deduplicate(spans: Iterable[Span]) -> list[Span]:
    """Keep one record of each span. The choice does not depend on the order of arrival."""
    unique: dict[SpanRef, Span] = {}
    for span in spans:
        ref = (span.trace_id, span.span_id)
        earlier = unique.get(ref)
        if earlier is None or _preference(span) > _preference(earlier):
            unique[ref] = span
    return list(unique.values())


def _preference(span: Span) -> tuple[int, bool, int, bytes]:
    serialized = orjson.dumps(span)
    return span.end_ns, EXPIRED in span.attributes, len(serialized), serialized
