"""What kind of thing a span is, where it belongs, and by what means a handoff travels."""

from enum import StrEnum
from typing import ClassVar


class Role:
    """The kind of a step.

    This is not an Enum because Python 3.11 looks Enum members up slowly: 8% of attribution's time.
    """

    OTHER: ClassVar["Role"]
    AGENT: ClassVar["Role"]
    MODEL: ClassVar["Role"]
    TOOL: ClassVar["Role"]
    SEND: ClassVar["Role"]
    RECEIVE: ClassVar["Role"]  # Waits for a message, which arrives when the span ends.
    PROCESS: ClassVar["Role"]  # Handles a message, which arrived when the span started.
    JOIN: ClassVar["Role"]  # Waits for other agents to finish.
    STATE_READ: ClassVar["Role"]
    STATE_WRITE: ClassVar["Role"]
    SETTLE: ClassVar["Role"]  # Relays or dead-letters a message without reading it.
    SCORE: ClassVar["Role"]  # A score or a log record. It takes none of the run's time.
    SETUP: ClassVar["Role"]  # Not work for the run, such as creating an agent.
    RUNTIME: ClassVar["Role"]  # A framework's internals, useful only for their links.
    COPY: ClassVar["Role"]  # A second report of a model call that another step represents.

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"Role.{self.name}"


for _name in Role.__annotations__:
    setattr(Role, _name, Role(_name))


class Channel(StrEnum):
    CALL = "call"
    TRANSFER = "transfer"
    MESSAGE = "message"
    STATE = "state"
    VALUE = "value"
    ORDER = "order"
    ENTRY = "entry"


class Placement(StrEnum):
    """What a step's place in its trace must tell, because its own span does not."""

    NAMED_BY_PARENT = "named_by_parent"  # An agent whose name is its parent's `delegate`.
    JOINS_SIBLING = "joins_sibling"  # Part of the turn before it, unless it names another agent.
    CALLED_BY_SIBLING = "called_by_sibling"  # An agent that a sibling's tool may have run.
    NAMED_BY_CALLER = "named_by_caller"  # An agent whose name is the nearest `delegate` above it.
    NAMES_ITS_AGENT = "names_its_agent"  # Work with the `agent_id` of an agent that has no span.
    ATTEMPT = "attempt"  # A model call whose usage or error is on a part. A sibling may retry it.
    PART_OF_CALL = "part_of_call"  # Its usage or error is that of the attempt above it.
    PART_OF_TOOL = "part_of_tool"  # Its error is that of the tool call above it.
    TOTAL_OF_TURN = "total_of_turn"  # Its counts are those of its agent's latest turn.


class Source(StrEnum):
    """Which of its two records of the same work a program wrote the step in."""

    TRANSCRIPT = "transcript"  # The richer one: it has the content, and every agent's name.
    TELEMETRY = "telemetry"


class Coverage(StrEnum):
    """Which calls the counts on a span are of."""

    LAST_CALL = "last_call"  # The one before it in its turn.
    OWN = "own"  # An agent's own, and not those of the agents that it ran.
    LIFETIME = "lifetime"  # Also those of its earlier turns, in any run.
