"""Findings, and the declaration of a kind of finding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from hoptrace._pricing.usage import Usage
from hoptrace_analysis.model.step import Call, Handoff, Step


class Severity(IntEnum):
    """Findings are listed in this order, after any that failed the run."""

    HIGH = 1  # Data was wrong or lost.
    MEDIUM = 2  # The run may have gone wrong.
    WASTE = 3  # Nothing broke, but it cost money or time.
    HANDLED = 4  # An error that the run recovered from.


@dataclass(frozen=True, slots=True, eq=False)
class FindingKind:
    """Everything that hoptrace knows about one kind of finding. Declare it beside its detector."""

    name: str  # Public: it appears in JSON, SQL, URLs and budget files.
    severity: Severity
    title: str
    advice: str
    # Takes the run, and also the healthy runs' payload shapes if `needs_other_runs` is set.
    detector: Callable[..., Iterable["Finding"]]
    # Such a kind is detected only for a post-mortem, and is not in the stored facts.
    needs_other_runs: bool = False
    # If it does, the finding is saved when content expires. Otherwise each rebuild detects it.
    needs_content: bool = True
    # If it does not, its waste is unknown, not zero.
    wastes_calls: bool = True
    # Its waste is what the calls cost beyond what they might have, and is labelled as an estimate.
    is_estimate: bool = False
    # Bad data can travel along handoffs and cause a failure elsewhere.
    is_bad_data: bool = False
    is_repetition: bool = False
    # A sign that an answer is wrong, although it is well formed.
    is_wrong_answer: bool = False


class Problem(NamedTuple):
    """What the findings with one cause have in common, in whichever run they are."""

    kind: str
    agent: str
    signature: str


@dataclass(slots=True, eq=False)
class Finding:
    kind: FindingKind
    step: Step  # Where the problem showed.
    cause: Step  # Where it came from.
    summary: str
    at_ns: int
    agent: str | None = None  # The agent to blame, if that is not the owner of `cause`.
    fails_run: bool = False
    evidence: list[Step] = field(default_factory=list)
    excerpt: str | None = None
    bad_text: str | None = None  # Used to recognise the same defect in later payloads.
    # How the problem left its turn: by these handoffs, or as the return value, or else by any way.
    via: list[Handoff] | None = None
    is_return: bool = False
    has_unknown_recipient: bool = False  # A message to an agent that is not in this run.
    is_root_cause: bool = False  # The first suspect. It is charged for wasted calls before others.
    wasted_calls: list[Call] = field(default_factory=list)
    counted_calls: list[Call] = field(default_factory=list)  # Those that are in `wasted_usd`.
    # Calls that were needed, but cost too much, each with the usage that it might have had.
    better_usage: dict[Call, Usage] = field(default_factory=dict)
    changed_from: Step | None = None  # An earlier call, whose prompt this one should have kept.
    wasted_usd: float | None = None
    # What tells its cause from others of the same kind and agent, in words that do not vary between
    # runs. It is the problem's title, and outlives content, so it quotes no prompt or payload.
    signature: str = ""
    caused_by: Problem | None = None  # For a failure, the problem of its first suspect.

    @property
    def blamed_agent(self) -> str:
        return self.agent or self.cause.turn.agent

    @property
    def problem(self) -> Problem:
        return Problem(self.kind.name, self.blamed_agent, self.signature)
