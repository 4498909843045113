"""All that a page is drawn from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import StoreStats, TimeBuckets
from hoptrace_analysis.reports.scope import Scope
from hoptrace_dashboards.markup import Content
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.state.background import Background, Job
from hoptrace_dashboards.state.run_cache import CachedRun, RunCache
from hoptrace_dashboards.state.time_range import TimeRange
from hoptrace_dashboards.state.url import Address

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class PageContext:
    query: Query
    address: Address
    store: StoreStats
    time: TimeRange
    palette: Palette
    background: Background
    open_runs: RunCache
    # The slow reports that the page did without, or had only older answers of.
    awaited: list[Job] = field(default_factory=list)

    @property
    def scope(self) -> Scope:
        return self.time.period.scope

    @property
    def steps(self) -> TimeBuckets:
        return self.time.period.buckets(self.store)

    def run(self) -> CachedRun:
        return self.open_runs.open(self.query, self.address)

    def when_ready(self, report: Callable[[Query, Scope], T]) -> T | None:
        """A report on this time that may be slow. The page is drawn again once it is made.

        It raises the `HoptraceError` that making it met, if it met one.
        """
        scope = self.scope
        key = report.__name__, self.time.since, self.time.until
        job = Job(key, self.store, lambda query: report(query, scope))
        answer, is_due = self.background.answer(job, self.query)
        if is_due:
            self.awaited.append(job)
        if isinstance(answer, HoptraceError):
            raise HoptraceError(str(answer))
        return cast("T | None", answer)

    def at(self, **parameters: str) -> "PageContext":
        address = Address(self.address.page, {**self.address.parameters, **parameters})
        return replace(self, address=address)

    def with_period_before(self) -> "PageContext":
        """For trends, which show only against what went before."""
        return replace(self, time=self.time.doubled(self.store))


@dataclass(frozen=True, slots=True)
class View:
    title: str
    body: Content
    # For the address bar, if the URL that was asked for will later show something else.
    lasting_url: str | None = None
