"""A transcript in a form that is the same for every program. Times are in nanoseconds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# A sender that the transcript does not name. For a continuation, it is some sub-agent that has
# finished. For a message, it is whichever agent has a tool call that addressed the receiver.
ANYONE = "*"
UNNAMED = "subagent"  # An agent whose own transcript does not say what it is.


class Program(NamedTuple):
    id: str
    name: str
    tested: str  # The versions.
    limits: str  # What its transcripts cannot show.


@dataclass(slots=True, eq=False)
class Tool:
    id: str
    name: str
    arguments: Any
    start: int
    end: int = 0  # Zero until it has a result.
    result: str | None = None
    error: str | None = None
    # If it gives work to another agent: the message, and every address known for the receiver.
    message: str | None = None
    targets: list[str] = field(default_factory=list)
    receiver: str | None = None  # The kind of agent that it asked for.


@dataclass(slots=True, eq=False)
class Call:
    id: str
    start: int
    end: int
    model: str | None
    provider: str | None
    # By their names after `gen_ai.usage.`, with the cache included in the input.
    usage: dict[str, int] = field(default_factory=dict)
    # The provider's own usage object, if it has more than those counts.
    raw_usage: dict[str, Any] | None = None
    response_id: str | None = None
    finish_reason: str | None = None
    texts: list[str] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)


class Place(NamedTuple):
    """Where a turn belongs. `linking` works it out."""

    run: str
    agent: str
    parent: str | None = None  # The turn that sent it its work, or that it continues.
    tool: str | None = None  # The parent's tool call that sent it.
    sent: int | None = None  # None if no other agent sent it.
    message: str | None = None
    is_awaited: bool = False  # That tool call lasted until the turn had ended.


@dataclass(slots=True, eq=False)
class Turn:
    id: str
    agent: str
    start: int
    end: int
    # "message" if another agent sent it, and "continuation" if it goes on with earlier work.
    # Anything else starts a run, and is its `trigger` tag.
    trigger: str
    input: str | None = None
    # Names for its conversation, the most exact first, and likewise for that of its sender. For a
    # continuation, `sender` is the agent whose finished work woke it.
    addresses: tuple[str, ...] = ()
    sender: tuple[str, ...] = ()
    orphan_run: str | None = None  # Its run, if its sender's transcript is missing.
    own_kind: str | None = None  # Its agent's name instead, if its sender has the same one.
    session: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    error: str | None = None
    is_open: bool = False  # The transcript ends before it does.
    is_copy: bool = False  # A fork repeats it from another transcript.

    @property
    def tools(self) -> list[Tool]:
        return [tool for call in self.calls for tool in call.tools]


# It takes a problem that does not stop the import.
Warn = Callable[[str], None]


class Conversation(NamedTuple):
    key: str  # It stays the same if the conversation is archived or moved.
    fingerprint: str  # It changes whenever the conversation does.
    size: int
    read: Callable[[Warn], Iterator[Turn]]


class Family(NamedTuple):
    """Conversations that may pass work to one another."""

    program: Program
    conversations: list[Conversation]
    problems: Sequence[str] = ()  # Why some of them could not be listed.
