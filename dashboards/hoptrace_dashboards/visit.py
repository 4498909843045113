"""All that a page is drawn from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import Extent, Steps
from hoptrace_analysis.reports.scope import Scope
from hoptrace_dashboards.address import Address
from hoptrace_dashboards.background import Background, Job
from hoptrace_dashboards.markup import Content
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.time_range import TimeRange

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Visit:
    query: Query
    address: Address
    store: Extent
    time: TimeRange
    palette: Palette
    background: Background
    # The slow reports that the page did without, or had only older answers of.
    awaited: list[Job] = field(default_factory=list)

    @property
    def scope(self) -> Scope:
        return self.time.period.scope

    @property
    def steps(self) -> Steps:
        return self.time.period.steps(self.store)

    def when_ready(self, report: Callable[[Query, Scope], T]) -> T | None:
        """A report on this time that may be slow. The page is drawn again once it is made."""
        key: Hashable = report, self.time.since, self.time.until
        scope = self.scope
        job = Job(key, self.store, lambda query: report(query, scope))
        answer, is_due = self.background.answer(job, self.query)
        if is_due:
            self.awaited.append(job)
        return answer  # type: ignore[return-value]

    def at(self, **parameters: str) -> "Visit":
        address = Address(self.address.page, {**self.address.parameters, **parameters})
        return replace(self, address=address)

    def run_url(self, run_id: str, span_id: str | None = None) -> str:
        return self.address.to("postmortem", run=run_id, span=span_id)


@dataclass(frozen=True, slots=True)
class View:
    title: str
    body: Content
