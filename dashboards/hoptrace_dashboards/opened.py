"""The last few runs that were looked at, kept so that a click within a large one is quick."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from hoptrace_analysis import garbage
from hoptrace_analysis.model import Call, Step
from hoptrace_analysis.reports.casefile import Case, open_case
from hoptrace_analysis.reports.lanes import Lane, lanes
from hoptrace_analysis.reports.postmortem import Postmortem, explain
from hoptrace_analysis.reports.scope import find_run
from hoptrace_analysis.scores import Score, standing
from hoptrace_dashboards.visit import Visit

_KEPT = 8
_MOST_SPANS = 100_000
# It changes when the run gains a span or is repriced.
_EDITION = """
select max(last_seq), (
    select (sum(cost_usd), sum(unpriced_calls))::varchar from internal.runs
    where run_id = $run and run_start_ns = $start
)
from internal.traces where run_id = $run and run_start_ns = $start
"""


@dataclass(frozen=True)
class Opened:
    case: Case
    report: Postmortem
    edition: Hashable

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
        return standing(self.case.run)

    @cached_property
    def in_order(self) -> list[Step]:
        """Each step, then those beneath it."""
        ordered, waiting = [], [top for trace in self.case.run.traces for top in trace.tops][::-1]
        while waiting:
            ordered.append(step := waiting.pop())
            waiting += sorted(step.children, key=lambda child: child.start, reverse=True)
        return ordered

    def url_of(self, visit: Visit, span_id: str | None) -> str | None:
        """Of a step of this run, or of one that fed it."""
        if span_id in self.steps:
            return visit.address.but(span=span_id)
        traces = (trace_id for trace_id, known_id in self.case.known if known_id == span_id)
        return next((visit.run_url(trace_id, span_id) for trace_id in traces), None)


_kept: list[Opened] = []


def opened(visit: Visit) -> Opened:
    """The run that the address names, or else the latest."""
    run_id, start = find_run(visit.query, visit.address.get("run"))
    stored = visit.query(_EDITION, {"run": run_id, "start": start}).row(0)
    symptom = visit.address.get("symptom")
    edition = id(visit.background), run_id, symptom, stored
    found = next((each for each in _kept if each.edition == edition), None)
    if found is None:
        with garbage.left_alone():
            case = open_case(visit.query, run_id)
            found = Opened(case, explain(visit.query, case, symptom), edition)
    kept = [found, *(each for each in _kept if each.report.run_id != run_id)][:_KEPT]
    while len(kept) > 1 and sum(each.report.spans for each in kept) > _MOST_SPANS:
        kept.pop()
    _kept[:] = kept
    return found
