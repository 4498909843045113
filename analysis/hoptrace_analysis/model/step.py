"""Steps, and the turns, calls and handoffs that attribution builds from them.

These classes refer to one another, so they share a module.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from hoptrace._pricing.usage import ModelRequest
from hoptrace_analysis.model.role import Channel, Coverage, Placement, Role, Source
from hoptrace_analysis.model.span import Span, SpanRef

# The agent of work that is outside every agent, and the sender of a turn that no agent started.
NO_AGENT = "(none)"
ENTRY = "(entry)"


class MessageInfo(NamedTuple):
    """Metadata from a message's own fields. The field names are columns of the `messages` view."""

    type: str | None = None
    schema_version: str | None = None
    reply_to: str | None = None
    task_id: str | None = None


class StateAccess(NamedTuple):
    """A read or write of shared state. A version is its write's span id, or "" if there is none."""

    operation: str
    store: str | None
    key: str | None
    version: str | None = None
    based_on: str | None = None
    replaces: str | None = None
    is_rejected: bool = False


class BudgetStop(NamedTuple):
    """A spending cap's refusal of a model call, with the spending as the shim counted it."""

    max_usd: float
    spent_usd: float
    spenders: dict[str, float]


class Link(NamedTuple):
    ref: SpanRef
    # Only the shim's links have these.
    channel: Channel | None = None
    sender: str | None = None
    sent_ns: int | None = None
    size: int | None = None

    @property
    def is_self_contained(self) -> bool:
        """Whether the link describes its handoff fully, so the linked span need not be loaded."""
        return self.channel in (Channel.STATE, Channel.VALUE) and self.sender is not None


class ToolRequest(NamedTuple):
    name: str
    arguments: str


class Answer(NamedTuple):
    """What a model call said, and the tools that it asked for."""

    text: str = ""
    requests: tuple[ToolRequest, ...] = ()
    has_hidden_sources: bool = False  # The provider ran a tool, such as a search, on its side.


@dataclass(slots=True, eq=False)
class Step:
    """A span in a form that is the same for every emitter."""

    span: Span
    start: int
    end: int
    ref: SpanRef = field(init=False)

    # Set by the dialects.
    role: Role = Role.OTHER
    # For a span that only stands in for an agent or a model call: its role if it is not needed.
    fallback_role: Role | None = None
    label: str | None = None  # The name of a workflow, tool, state key or score.
    agent: str | None = None  # The agent that the span runs, or says that it belongs to.
    agent_version: str | None = None
    instance: str | None = None  # The object whose method is the agent.
    turn_key: str | None = None  # Steps with the same key are in the same turn.
    stage: int | None = None  # A graph's step number. Turns with the same number run in parallel.
    task: str | None = None  # A graph task's id, which it keeps in a trace that resumes it.
    resumes: bool = False
    transfers_to: tuple[str, ...] = ()  # An empty name means whichever agent runs next.
    request: ModelRequest | None = None
    counts: ModelRequest | None = None  # The tokens and money on a span that is not a model call.
    coverage: Coverage | None = None  # What those counts add up, if the emitter is known.
    placement: Placement | None = None
    delegate: str | None = None  # The name of the agent that it runs.
    has_cache: bool = False  # It reports an answer from its cache as it would a new one.
    has_estimated_counts: bool = False  # A tracer counted the recorded text, not the provider.
    has_own_tracer: bool = False  # Another tracer would put the same work in another trace.
    source: Source | None = None  # Only a step that has one can have the next four.
    agent_id: str | None = None  # Tells agents of one name apart. A resumed agent keeps its id.
    turn_id: str | None = None  # The turn's id in both sources.
    offers: tuple[str, ...] = ()  # Keys by which another trace may refer to the step.
    follows: tuple[str, ...] = ()  # It continues the latest step that offers one of these keys.
    cost_usd: float | None = None
    value: float | None = None
    links: tuple[Link, ...] = ()
    starts_run: bool = False  # It is a `hoptrace.run`.
    enclosing: tuple[SpanRef, ...] = ()  # Where that run began, for it to inherit from.
    budget_stop: BudgetStop | None = None
    sender: str | None = None  # The agent that a message is from, if other code sent it.
    recipient: str | None = None
    message_id: str | None = None
    message_status: str | None = None
    message: MessageInfo | None = None
    state_access: StateAccess | None = None
    input_size: int | None = None
    input_digest: str | None = None
    thread: str | None = None  # The thread or asyncio task that ran it. Only the shim records it.
    error: str | None = None
    is_paused: bool = False
    has_untraced_parent: bool = False
    is_idle: bool = False
    session: str | None = None
    conversation: str | None = None  # The session, unless some span names one.
    user: str | None = None
    environment: str | None = None
    tags: dict[str, str] | None = None

    # Set when the trace is repaired.
    parent: "Step | None" = field(default=None, repr=False)
    children: "list[Step]" = field(default_factory=list, repr=False)
    is_inferred_call: bool = False  # Only its model and its usage show that it is a model call.

    # Set when owners are found.
    turn: "Turn" = field(init=False, repr=False)
    is_detached: bool = False  # Its parent sent it work, but did not wait for it.

    answer: Answer | None = field(default=None, repr=False)  # Kept by `content.answers.answer_of`.

    def __post_init__(self) -> None:
        self.ref = self.span.trace_id, self.span.span_id

    @property
    def from_shim(self) -> bool:
        """Whether hoptrace's shim wrote the span. Its input and output are then the real values."""
        return self.thread is not None

    @property
    def starts_turn(self) -> bool:
        return self.turn.start_step is self


class Result(NamedTuple):
    """What came back to a turn from a tool, from code that its model wrote, or from a delegate."""

    step: Step  # The tool call, the step that ran the code, or the delegate's turn.
    name: str
    request: str  # The arguments, the code or the task.
    text: str | None  # None if it was not recorded.
    error: str | None
    asked_by: Step | None  # The model call that wrote the request.
    is_delegate: bool = False


@dataclass(slots=True, eq=False)
class Turn:
    """One invocation of an agent. Each run also has a turn for `(none)`, with no start step."""

    agent: str
    start_step: Step | None
    caller: "Turn | None" = field(default=None, repr=False)
    depth: int = 0
    start: int = 0
    end: int = 0
    # The same as the start step, unless the turn paused and continued in another span.
    end_step: Step | None = field(default=None, repr=False)
    steps: list[Step] = field(default_factory=list, repr=False)
    calls: "list[Call]" = field(default_factory=list, repr=False)
    inbound: "list[Handoff]" = field(default_factory=list, repr=False)
    results: list[Result] = field(default_factory=list, repr=False)  # In order of arrival.
    continues: "Turn | None" = field(default=None, repr=False)
    failure: Step | None = field(default=None, repr=False)
    was_retried: bool = False  # It failed, and a later turn did the same task successfully.
    errors: int = 0
    self_ns: int = 0
    critical_ns: int = 0

    @property
    def subject(self) -> str:
        """Its agent, as a sentence names it."""
        return "the program" if self.agent == NO_AGENT else self.agent


@dataclass(slots=True, eq=False)
class Call:
    """One billed model request, or one tool call."""

    step: Step
    request: ModelRequest | None  # None for a tool.
    span_count: int = 1  # How many spans reported it.
    hit_token_limit: bool = False
    cost_usd: float | None = None
    input_cost_usd: float | None = None
    cache_costs_usd: tuple[float, float] = (0.0, 0.0)  # Reads and writes, within the input cost.
    priced_as: str | None = None
    priced_by: str | None = None  # Which name found the price: "response", "request" or "alias".
    price_source: str | None = None  # "genai-prices", "prices.toml" or "emitter".
    discount: float | None = None
    emitters: tuple[str, ...] = ()  # The instrumentations that reported it.
    is_partial: bool = False  # Its cost may leave something out.
    includes: "tuple[Call, ...]" = ()  # The calls whose cost is part of the one that it reports.
    # The sums that its cost is part of. A store keeps these, to reprice without reading spans.
    group: int | None = None  # Calls in one group are charged to the same handoffs.
    carry_share: float = 0.0  # The part of its input that those handoffs' payloads make up.
    upstream: int = 0  # The `Run.handoff_bits` of the handoffs that it can follow from.

    @property
    def is_unpriced(self) -> bool:
        """Whether all or part of its cost is unknown."""
        return self.is_partial or (self.request is not None and self.cost_usd is None)


@dataclass(slots=True)
class CostSum:
    """A sum of costs that also counts the calls whose cost is unknown, or only partly known."""

    known_usd: float = 0.0
    priced: int = 0
    unpriced: int = 0

    def add(self, call: Call) -> None:
        if call.cost_usd is not None:
            self.known_usd += call.cost_usd
            self.priced += 1
            self.unpriced += call.is_partial
        else:
            self.unpriced += call.is_unpriced

    def add_share(self, other: "CostSum", share: float) -> None:
        self.known_usd += other.known_usd * share
        self.priced += other.priced
        self.unpriced += other.unpriced

    @property
    def usd(self) -> float | None:
        """The known part. It is None, never zero, if no call has a price."""
        return None if self.unpriced and not self.priced else self.known_usd


@dataclass(slots=True, eq=False)
class Handoff:
    """Work or data passing from one agent to another."""

    channel: Channel
    sender: str
    receiver: str
    # The receiver's turn and the step at which it arrived. None for a message nobody received.
    turn: Turn | None
    target: Step | None
    sent_ns: int
    received_ns: int
    # The step that sent it, if that is in this run.
    source: Step | None = None
    source_ref: SpanRef | None = None
    # The step that holds the payload, if that is in this run.
    payload_step: Step | None = field(default=None, repr=False)
    size: int | None = None
    status: str | None = None
    starts_turn: bool = False
    # When the receiver started waiting for it, if it waited.
    blocked_from_ns: int | None = None
    failed: bool = False
    cost: CostSum = field(default_factory=CostSum)
    # Groups of calls. Handoffs that share the cost of a group hold the same list.
    charged_calls: list[list[Call]] = field(default_factory=list, repr=False)
    charges: list[tuple[int, float]] = field(default_factory=list)  # Each group, and its share.
    carry_usd: float | None = None  # The estimated cost of the payload as the receiver's input.
    carry: tuple[int | None, float] = (None, 0.0)  # The group that read it, and its share.
    critical_ns: int = 0

    @property
    def wait_ns(self) -> int:
        return max(self.received_ns - self.sent_ns, 0)

    @property
    def key(self) -> tuple[str, str, Channel]:
        """Handoffs with the same key make one row of the handoffs report."""
        return self.sender, self.receiver, self.channel
