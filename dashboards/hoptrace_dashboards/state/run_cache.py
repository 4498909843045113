"""The last few runs that were looked at, kept so that a click within a large one is quick."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hoptrace_analysis import gc_pause
from hoptrace_analysis.findings.scores import Score, current_scores
from hoptrace_analysis.model import Call, Step
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import run_fingerprint
from hoptrace_analysis.reports.run.lanes import Lane, lanes
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run
from hoptrace_analysis.reports.run.postmortem import Postmortem, build_postmortem
from hoptrace_analysis.reports.scope import find_run
from hoptrace_dashboards.state.url import Address

_MOST_RUNS = 8
_MOST_SPANS = 100_000
# A run is kept this many times as long as it took to open: its content may be removed meanwhile.
_KEPT_FOR = 100


@dataclass(frozen=True)
class CachedRun:
    case: LoadedRun
    report: Postmortem

    @cached_property
    def lanes(self) -> list[Lane]:
        return lanes(self.case.run)

    @cached_property
    def steps(self) -> dict[str, Step]:
        return {step.span.span_id: step for step in self.case.run.steps}

    @cached_property
    def calls(self) -> dict[Step, Call]:
        return {call.step: call for call in self.case.run.calls}

    @cached_property
    def scores(self) -> list[Score]:
        return current_scores(self.case.run)

    @cached_property
    def faulty(self) -> set[Step]:
        """The first suspect, and the messages and writes by which its fault travelled."""
        ids = (*self.report.suspects["span_id"][:1], *self.report.chain["span_id"])
        first, *carriers = [*map(self.steps.get, ids)] or [None]
        moments = (step for step in carriers if step and not step.starts_turn)
        return {first, *moments} if first else set(moments)

    @cached_property
    def in_order(self) -> list[Step]:
        """Each step, then those beneath it."""
        ordered, waiting = [], [top for trace in self.case.run.traces for top in trace.roots][::-1]
        while waiting:
            ordered.append(step := waiting.pop())
            waiting += sorted(step.children, key=lambda child: child.start, reverse=True)
        return ordered

    def url_of(self, address: Address, span_id: str | None) -> str | None:
        """Of a step of this run, or of one that fed it."""
        if span_id in self.steps:
            return address.but(span=span_id)
        traces = (trace_id for trace_id, known_id in self.case.steps_by_ref if known_id == span_id)
        return next((address.to_run(trace_id, span_id) for trace_id in traces), None)


class _Kept(NamedTuple):
    run: CachedRun
    edition: Hashable
    until: float


class RunCache:
    def __init__(self) -> None:
        self._kept: list[_Kept] = []

    def open(self, query: Query, address: Address) -> CachedRun:
        """The run that the address names, or else the latest."""
        run_id, start = find_run(query, address.get("run"))
        symptom, began = address.get("symptom"), time.monotonic()
        wanted = run_id, symptom, run_fingerprint(query, run_id, start)
        fresh = [each for each in self._kept if each.until > began]
        found = next((each for each in fresh if each.edition == wanted), None)
        if found is None:
            with gc_pause.gc_paused():
                case = load_run(query, run_id)
                run = CachedRun(case, build_postmortem(query, case, symptom))
            found = _Kept(run, wanted, began + _KEPT_FOR * (time.monotonic() - began))
        kept = [found, *(each for each in fresh if each.run.report.run_id != run_id)][:_MOST_RUNS]
        while len(kept) > 1 and sum(each.run.report.spans for each in kept) > _MOST_SPANS:
            kept.pop()
        self._kept = kept
        return found.run
