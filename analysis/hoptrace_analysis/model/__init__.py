"""The common vocabulary: what dialects turn spans into, and what each later step adds."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, NamedTuple

from hoptrace_analysis.model.span import Span, SpanRef

NOBODY = "(none)"
ENTRY = "(entry)"


class Role:
    """What a span is. Not an Enum: Python 3.11 looks those up slowly, at 8% of all attribution."""

    OTHER: ClassVar["Role"]
    AGENT: ClassVar["Role"]
    MODEL: ClassVar["Role"]
    TOOL: ClassVar["Role"]
    SEND: ClassVar["Role"]
    RECEIVE: ClassVar["Role"]  # Waits for a message. The receipt is at its end.
    PROCESS: ClassVar["Role"]  # Handles a message. The receipt is at its start.
    JOIN: ClassVar["Role"]  # Waits for others to finish.
    STATE_READ: ClassVar["Role"]
    STATE_WRITE: ClassVar["Role"]
    SETTLE: ClassVar["Role"]  # Moves a message on, or gives it up, without reading it.
    SCORE: ClassVar["Role"]  # Or a log record: said about a span, and no part of the run's time.
    SETUP: ClassVar["Role"]
    RUNTIME: ClassVar["Role"]  # A framework's bookkeeping, useful only for its links.
    COPY: ClassVar["Role"]  # Reports a model call that another step stands for.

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


class Usage(NamedTuple):
    """Token counts. Input includes the cache's, and output includes reasoning. None is unknown."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    reasoning: int | None = None

    @property
    def is_reported(self) -> bool:
        return self.input is not None or self.output is not None

    def made_inclusive(self, total: int | None) -> "Usage":
        """Some count thinking or the cache apart. That shows in the total, or a smaller output."""
        given, made = self.input, self.output
        if given is None or made is None:
            return self
        if self.reasoning and (made < self.reasoning or total == given + made + self.reasoning):
            return self._replace(output=made + self.reasoning)
        cached = (self.cache_read or 0) + (self.cache_write or 0)
        return (
            self._replace(input=given + cached)
            if cached and total == given + made + cached
            else self
        )


@dataclass(slots=True, eq=False)
class Request:
    """What one span says of a model call."""

    usage: Usage
    provider: str | None = None
    asked_model: str | None = None
    answered_model: str | None = None
    response_id: str | None = None
    service_tier: str | None = None
    reported_cost_usd: float | None = None  # The emitter's own figure.
    is_cache_unknown: bool = False  # Its emitter is known to drop the cache's counts.
    # The instrumentation that wrote it. One emitter reports a call once.
    emitter: str = ""


class Message(NamedTuple):
    """What a message says of itself."""

    type: str | None = None
    schema_version: str | None = None
    reply_to: str | None = None
    task_id: str | None = None


class Access(NamedTuple):
    """A read or write of shared state. A version is its write's span id, or "" for none."""

    operation: str
    store: str | None
    key: str | None
    version: str | None = None
    based_on: str | None = None
    replaces: str | None = None
    is_rejected: bool = False


class Link(NamedTuple):
    ref: SpanRef
    # The shim says what its links mean; others' links leave these unknown.
    channel: Channel | None = None
    sender: str | None = None
    sent_ns: int | None = None
    size: int | None = None

    @property
    def is_self_contained(self) -> bool:
        """Whether it can be booked from another run without looking at the linked span."""
        return self.channel in (Channel.STATE, Channel.VALUE) and self.sender is not None


@dataclass(slots=True, eq=False)
class Step:
    """A span, understood."""

    span: Span
    start: int
    end: int

    # From the dialects.
    role: Role = Role.OTHER
    # Its role if a span beneath it turns out to be the real one, or there is no work beneath it.
    fallback_role: Role | None = None
    label: str | None = None  # The name of a workflow, tool, state key or score.
    agent: str | None = None  # Whose turn it is or, on other roles, whose it claims to be in.
    agent_version: str | None = None
    turn_key: str | None = None  # Steps with one key are in one turn.
    stage: int | None = None  # A graph's turns of one stage run side by side.
    task: str | None = None  # Names a graph's task, in the trace that resumes it too.
    resumes: bool = False
    transfers_to: tuple[str, ...] = ()  # An empty name stands for whoever goes next.
    request: Request | None = None
    has_usage_total: bool = False
    cost_usd: float | None = None
    value: float | None = None
    links: tuple[Link, ...] = ()
    addressee: str | None = None
    message_id: str | None = None
    message_status: str | None = None
    message: Message | None = None
    access: Access | None = None
    input_size: int | None = None
    input_digest: str | None = None
    lane: str | None = None
    error: str | None = None
    is_paused: bool = False
    is_idle: bool = False
    session: str | None = None
    user: str | None = None
    tags: dict[str, str] | None = None

    # From the repairs.
    parent: "Step | None" = field(default=None, repr=False)
    children: "list[Step]" = field(default_factory=list, repr=False)

    # From finding the owners.
    turn: "Turn" = field(init=False, repr=False)
    is_detached: bool = False  # Its parent only passed it work, and did not wait for it.

    @property
    def ref(self) -> SpanRef:
        return self.span.trace_id, self.span.span_id

    @property
    def starts_turn(self) -> bool:
        return self.turn.head is self


@dataclass(slots=True, eq=False)
class Turn:
    """One invocation of an agent. Each run also has one without a head, for the agent `(none)`."""

    agent: str
    head: Step | None
    caller: "Turn | None" = field(default=None, repr=False)
    depth: int = 0
    start: int = 0
    end: int = 0
    # The span in which it ended: its head, unless it paused and went on in another.
    tail: Step | None = field(default=None, repr=False)
    steps: list[Step] = field(default_factory=list, repr=False)
    calls: "list[Call]" = field(default_factory=list, repr=False)
    inbound: "list[Handoff]" = field(default_factory=list, repr=False)
    continues: "Turn | None" = field(default=None, repr=False)
    failure: Step | None = field(default=None, repr=False)
    was_redone: bool = False
    errors: int = 0
    self_ns: int = 0
    critical_ns: int = 0


@dataclass(slots=True, eq=False)
class Call:
    """One billed model request, or one use of a tool."""

    step: Step
    request: Request | None  # None for a tool.
    reports: int = 1
    hit_token_limit: bool = False
    cost_usd: float | None = None
    input_cost_usd: float | None = None
    cache_costs_usd: tuple[float, float] = (0.0, 0.0)  # Its reads' and writes' parts of that.
    priced_as: str | None = None
    priced_by: str | None = None  # Which name found the price: "response", "request" or "alias".
    price_source: str | None = None  # "genai-prices", "prices.toml" or "emitter".
    discount: float | None = None
    emitters: tuple[str, ...] = ()  # The instrumentations that reported it.

    @property
    def is_unpriced(self) -> bool:
        return self.request is not None and self.cost_usd is None


@dataclass(slots=True)
class Bill:
    """A sum of costs that knows what it lacks."""

    known_usd: float = 0.0
    priced: int = 0
    unpriced: int = 0

    def add(self, call: Call) -> None:
        if call.cost_usd is not None:
            self.known_usd += call.cost_usd
            self.priced += 1
        elif call.request is not None:
            self.unpriced += 1

    def add_share(self, other: "Bill", share: float) -> None:
        self.known_usd += other.known_usd * share
        self.priced += other.priced
        self.unpriced += other.unpriced

    @property
    def usd(self) -> float | None:
        return None if self.unpriced and not self.priced else self.known_usd


@dataclass(slots=True, eq=False)
class Handoff:
    channel: Channel
    sender: str
    receiver: str
    # The receiver's turn and the step at which it arrived. None for a message that nobody took.
    turn: Turn | None
    target: Step | None
    sent_ns: int
    received_ns: int
    # The step that it left from, if that is in this run.
    source: Step | None = None
    source_ref: SpanRef | None = None
    # The step that holds what was passed, if that is in this run.
    payload_step: Step | None = field(default=None, repr=False)
    size: int | None = None
    status: str | None = None
    starts_turn: bool = False
    # When the receiver began to wait for it, if it did.
    blocked_from_ns: int | None = None
    failed: bool = False
    bill: Bill = field(default_factory=Bill)
    paid_for: list[list[Call]] = field(default_factory=list, repr=False)
    carry_usd: float | None = None
    critical_ns: int = 0

    @property
    def wait_ns(self) -> int:
        return max(self.received_ns - self.sent_ns, 0)

    @property
    def row(self) -> tuple[str, str, Channel]:
        return self.sender, self.receiver, self.channel


class Repair(NamedTuple):
    kind: str
    step: Step
    note: str

    @property
    def means_incomplete(self) -> bool:
        return self.kind in ("missing_parent", "missing_link", "unfinished")


@dataclass(slots=True, eq=False)
class Segment:
    """A stretch of the critical path."""

    kind: str
    turn: Turn
    step: Step
    start: int
    end: int
    handoff: Handoff | None = None


@dataclass(slots=True, eq=False)
class Finding:
    kind: str
    step: Step  # Where it showed.
    cause: Step
    summary: str
    at_ns: int
    agent: str | None = None  # Whom it is against, if not the cause's owner.
    fails_run: bool = False
    evidence: list[Step] = field(default_factory=list)
    excerpt: str | None = None
    marker: str | None = None  # The offending text, by which to know it further on.
    # How it left its turn: by these handoffs, or as the result, or else by any way.
    via: list[Handoff] | None = None
    is_return: bool = False
    is_astray: bool = False  # A message whose addressee is no agent of this run.
    is_prime: bool = False  # The first suspect: what it spoiled is charged to it before any other.
    wastes: list[Call] = field(default_factory=list)
    wasted_usd: float | None = None

    @property
    def blamed(self) -> str:
        return self.agent or self.cause.turn.agent


@dataclass(slots=True, eq=False)
class Trace:
    trace_id: str
    steps: list[Step]  # Parents come before their children.
    tops: list[Step]  # Those with no parent here, earliest first.
    repairs: list[Repair]
    fault: str | None = None  # Why its spans could not be read.
    # Whether it holds nothing but one model call, which another trace may hold too.
    is_lone_call: bool = field(init=False)

    def __post_init__(self) -> None:
        is_bare = all(
            step.role in (Role.OTHER, Role.MODEL, Role.SCORE)
            and not step.links
            and not step.turn_key
            for step in self.steps
        )
        # A call that several spans report has them one within another.
        calls = (s for s in self.steps if s.request and not (s.parent and s.parent.request))
        self.is_lone_call = is_bare and len(list(calls)) == 1


@dataclass(slots=True, eq=False)
class Run:
    """The traces of one request, its first trace first, and its books."""

    traces: list[Trace]
    steps: list[Step]
    repairs: list[Repair]
    start: int = 0
    end: int = 0
    nobody: Turn = field(default_factory=lambda: Turn(NOBODY, None))
    turns: list[Turn] = field(default_factory=list)  # By start; without `nobody`.
    calls: list[Call] = field(default_factory=list)  # By start.
    handoffs: list[Handoff] = field(default_factory=list)
    downstream: dict[tuple[str, str, Channel], float | None] = field(default_factory=dict)
    path: list[Segment] = field(default_factory=list)
    # Each step at which an error began, and whether that error failed the run.
    errors: dict[Step, bool] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    status: str = "ok"
    fault: str | None = None  # Why it is set aside, with no books.
    trace_ids: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.trace_ids = frozenset(trace.trace_id for trace in self.traces)

    @property
    def id(self) -> str:
        return self.traces[0].trace_id
