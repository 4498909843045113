"""Traces, and the runs that they are grouped into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from hoptrace._pricing.custom_prices import NO_CUSTOM_PRICES, CustomPrices
from hoptrace_analysis.model.finding import Finding
from hoptrace_analysis.model.role import Channel, Role
from hoptrace_analysis.model.step import NO_AGENT, Call, Handoff, Step, Turn

_AROUND_A_CALL = (Role.OTHER, Role.MODEL, Role.SCORE)
_MAKES_A_RUN = (Role.MODEL, Role.TOOL, Role.SEND, Role.RECEIVE, Role.PROCESS, Role.SETTLE)


class Repair(NamedTuple):
    """A defect in the spans that the analysis worked around."""

    kind: str
    step: Step
    note: str  # Reads after the span's name.

    @property
    def means_incomplete(self) -> bool:
        return self.kind in ("missing_parent", "missing_link", "unfinished")


class Caveat(NamedTuple):
    """A reason to doubt the run's cost. Its kind is the name of a check in `doctor`."""

    kind: str
    step: Step
    detail: str


@dataclass(slots=True, eq=False)
class Segment:
    """One interval of the critical path."""

    kind: str  # "work" or "wait".
    turn: Turn
    step: Step
    start: int
    end: int
    handoff: Handoff | None = None


@dataclass(slots=True, eq=False)
class Trace:
    trace_id: str
    steps: list[Step]  # Parents come before their children.
    roots: list[Step]  # The steps whose parent is not in the trace, earliest first.
    repairs: list[Repair]
    analysis_error: str | None = None  # Why its spans could not be read.
    sourced: list[Step] = field(
        init=False
    )  # The steps that have a `source`. Most traces have none.

    def __post_init__(self) -> None:
        self.sourced = [step for step in self.steps if step.source is not None]

    @property
    def has_only_calls(self) -> bool:
        """Whether it is one model call, or several whose parents are not in it."""
        for step in self.steps:
            if step.role not in _AROUND_A_CALL or step.links or step.turn_key:
                return False
        # Spans that report the same call are nested, so count only the outermost.
        calls = [s for s in self.steps if s.request and not (s.parent and s.parent.request)]
        return len(calls) == 1 or (bool(calls) and all(s.span.parent_span_id for s in self.roots))

    @property
    def may_be_copy(self) -> bool:
        """Whether another trace may report the same model calls."""
        return self.roots[0].has_own_tracer or self.has_only_calls


@dataclass(slots=True, eq=False)
class Run:
    """One request, end to end: its traces, and what the pipeline's stages found in them."""

    traces: list[Trace]  # The first one gives the run its id.
    steps: list[Step]
    repairs: list[Repair]
    start: int = 0
    end: int = 0
    unowned: Turn = field(default_factory=lambda: Turn(NO_AGENT, None))  # Outside every agent.
    turns: list[Turn] = field(default_factory=list)  # By start time, without `unowned`.
    calls: list[Call] = field(default_factory=list)  # By start time.
    handoffs: list[Handoff] = field(default_factory=list)
    handoff_bits: dict[tuple[str, str, Channel], int] = field(default_factory=dict)  # By key.
    downstream_usd: dict[tuple[str, str, Channel], float | None] = field(default_factory=dict)
    critical_path: list[Segment] = field(default_factory=list)
    # Each step at which an error began, and whether that error failed the run.
    errors: dict[Step, bool] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # The kinds that the user has turned off, each with an agent, or None for every agent.
    findings_off: frozenset[tuple[str, str | None]] = frozenset()
    # The costs that emitters give for whole turns or workflows, each with the calls that it covers.
    reported_totals: list[tuple[Step, list[Call]]] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    # Gives the prices of its calls. A report reads them only if asked, since that takes a second.
    read_prices: Callable[[], CustomPrices] = lambda: NO_CUSTOM_PRICES
    # Set by a stage that does more with costs than add them. New prices then need a new analysis.
    depends_on_prices: bool = False
    status: str = "ok"
    session: str | None = None
    user: str | None = None
    environment: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    analysis_error: str | None = None  # Why the run is quarantined, with no figures.
    trace_ids: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.trace_ids = frozenset(trace.trace_id for trace in self.traces)

    @property
    def id(self) -> str:
        return self.traces[0].trace_id

    def reports(self, finding: Finding) -> bool:
        """Whether the finding's kind is turned on. What failed the run is always reported."""
        name = finding.kind.name
        is_off = not self.findings_off.isdisjoint([(name, None), (name, finding.blamed_agent)])
        return finding.fails_run or not is_off

    @property
    def is_explicit(self) -> bool:
        """Whether a `hoptrace.run` marks its extent."""
        return any(step.starts_run for step in self.steps)

    @property
    def is_listed(self) -> bool:
        """Whether it counts as a run. A health check's trace, or a lone score, does not."""
        if self.analysis_error:
            return False
        if self.turns or self.calls:
            return True
        return any(s.role in _MAKES_A_RUN or s.starts_run for s in self.steps)
