"""A cache of the last few runs that were viewed, so that a click within a large run is quick."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hoptrace_analysis import gc_pause
from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.findings.scores import Score, current_scores
from hoptrace_analysis.model import Call, Step
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import run_fingerprint
from hoptrace_analysis.reports.run.dialogue import Message, dialogue
from hoptrace_analysis.reports.run.exchange import Exchange, exchange_of
from hoptrace_analysis.reports.run.lanes import Lane, lanes
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run
from hoptrace_analysis.reports.run.plumbing import plumbing, withdrawn_scores
from hoptrace_analysis.reports.run.postmortem import Postmortem, build_postmortem
from hoptrace_analysis.reports.run.why import Why, checked_quote, trace_in
from hoptrace_analysis.reports.scope import find_run
from hoptrace_dashboards.state.url import Address

_MAX_RUNS = 8
_MAX_SPANS = 100_000
# A run is cached for this many times its load time, and no longer, since its content may expire.
_LIFETIME_FACTOR = 100


@dataclass(frozen=True)
class RunDetails:
    """A loaded run and its post-mortem, with indexes that are built on first use."""

    loaded: LoadedRun
    report: Postmortem
    exchange: Exchange
    # The text that was traced last, since each click along its path asks for it again.
    _traced: dict[str, Why] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def load(cls, query: Query, run_id: str | None, symptom_id: str | None = None) -> "RunDetails":
        """Load a run, by default the latest. `symptom_id` names the step to trace back from."""
        with gc_pause.gc_paused():
            loaded = load_run(query, run_id)
            report = build_postmortem(query, loaded, symptom_id)
            return cls(loaded, report, exchange_of(query, loaded.run))

    @cached_property
    def lanes(self) -> list[Lane]:
        return lanes(self.loaded.run)

    @cached_property
    def steps(self) -> dict[str, Step]:
        return {step.span.span_id: step for step in self.loaded.run.steps}

    @cached_property
    def calls(self) -> dict[Step, Call]:
        return {call.step: call for call in self.loaded.run.calls}

    @cached_property
    def scores(self) -> list[Score]:
        return current_scores(self.loaded.run)

    @cached_property
    def unpriced_waste(self) -> int:
        """How many of the calls that the findings wasted are unpriced."""
        findings = self.loaded.run.findings
        return sum(call.is_unpriced for finding in findings for call in finding.wasted_calls)

    @cached_property
    def messages(self) -> list[Message]:
        return dialogue(self.loaded)

    @cached_property
    def faulty_steps(self) -> set[Step]:
        """The first suspect's step, and the messages and state writes that carried its fault."""
        suspects = self.report.suspects.head(1).to_dicts()
        # A step that is only worth reading first is not known to be at fault.
        blamed = (s["span_id"] for s in suspects if s["kind"] in KINDS or s["confidence"] != "low")
        ids = (*blamed, *self.report.chain["span_id"])
        first, *carriers = [*map(self.steps.get, ids)] or [None]
        transfers = (step for step in carriers if step and not step.starts_turn)
        return {first, *transfers} if first else set(transfers)

    @cached_property
    def steps_depth_first(self) -> list[Step]:
        """Every step, each followed by its descendants."""
        ordered = []
        stack = [root for trace in self.loaded.run.traces for root in trace.roots][::-1]
        while stack:
            ordered.append(step := stack.pop())
            stack += sorted(step.children, key=lambda child: child.start, reverse=True)
        return ordered

    @cached_property
    def plumbing(self) -> set[Step]:
        return plumbing(self.loaded.run)

    @cached_property
    def withdrawn_scores(self) -> set[Step]:
        return withdrawn_scores(self.loaded.run)

    def trace(self, query: Query, text: str) -> Why:
        text = checked_quote(text)
        if (report := self._traced.get(text)) is None:
            with gc_pause.gc_paused():
                report = trace_in(query, self.loaded, text)
            self._traced.clear()
            self._traced[text] = report
        return report

    def step_url(self, address: Address, span_id: str | None) -> str | None:
        """The URL that selects a step of this run or of an upstream run. None if it is unknown."""
        if span_id in self.steps:
            return address.link_with(span=span_id)
        traces = (
            trace_id for trace_id, known_id in self.loaded.steps_by_ref if known_id == span_id
        )
        return next((address.link_to_run(trace_id, span_id) for trace_id in traces), None)


class _Entry(NamedTuple):
    run: RunDetails
    key: Hashable
    expires_at: float


class RunCache:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def get(self, query: Query, address: Address) -> RunDetails:
        """Return the run that the address names, or else the latest, loading it if necessary."""
        run_id, start = find_run(query, address.get("run"))
        symptom, started_at = address.get("symptom"), time.monotonic()
        key = run_id, symptom, run_fingerprint(query, run_id, start)
        unexpired = [entry for entry in self._entries if entry.expires_at > started_at]
        match = next((entry for entry in unexpired if entry.key == key), None)
        if match is None:
            run = RunDetails.load(query, run_id, symptom)
            load_time_s = time.monotonic() - started_at
            match = _Entry(run, key, started_at + _LIFETIME_FACTOR * load_time_s)
        others = (entry for entry in unexpired if entry.run.report.run_id != run_id)
        entries = [match, *others][:_MAX_RUNS]
        while len(entries) > 1 and sum(entry.run.report.spans for entry in entries) > _MAX_SPANS:
            entries.pop()
        self._entries = entries
        return match.run
