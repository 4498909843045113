"""Traces, and the runs that they are grouped into."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hoptrace_analysis.model.finding import Finding
from hoptrace_analysis.model.role import Channel, Role
from hoptrace_analysis.model.step import NO_AGENT, Call, Handoff, Step, Turn

_MAKES_A_RUN = (Role.MODEL, Role.TOOL, Role.SEND, Role.RECEIVE, Role.PROCESS, Role.SETTLE)


class Repair(NamedTuple):
    """A defect in the spans that the analysis worked around."""

    kind: str
    step: Step
    note: str  # Reads after the span's name.

    @property
    def means_incomplete(self) -> bool:
        return self.kind in ("missing_parent", "missing_link", "unfinished")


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
    # Whether it holds only one model call, which another trace may also report.
    is_lone_call: bool = field(init=False)

    def __post_init__(self) -> None:
        has_only_calls = all(
            step.role in (Role.OTHER, Role.MODEL, Role.SCORE)
            and not step.links
            and not step.turn_key
            for step in self.steps
        )
        # Spans that report the same call are nested, so count only the outermost.
        calls = (s for s in self.steps if s.request and not (s.parent and s.parent.request))
        self.is_lone_call = has_only_calls and len(list(calls)) == 1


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
    downstream_usd: dict[tuple[str, str, Channel], float | None] = field(default_factory=dict)
    critical_path: list[Segment] = field(default_factory=list)
    # Each step at which an error began, and whether that error failed the run.
    errors: dict[Step, bool] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    status: str = "ok"
    session: str | None = None
    user: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    analysis_error: str | None = None  # Why the run is quarantined, with no figures.
    trace_ids: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.trace_ids = frozenset(trace.trace_id for trace in self.traces)

    @property
    def id(self) -> str:
        return self.traces[0].trace_id

    @property
    def is_explicit(self) -> bool:
        """Whether a `hoptrace.run` marks its extent."""
        return any(step.starts_run for step in self.steps)

    @property
    def is_listed(self) -> bool:
        """Whether it counts as a run. A health check's trace, or a lone score, does not."""
        if self.analysis_error:
            return False
        return bool(self.turns) or any(s.role in _MAKES_A_RUN or s.starts_run for s in self.steps)
