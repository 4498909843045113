"""The input and the output of a page's view function."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.filters import NO_FILTER, Filter
from hoptrace_analysis.reports.periods import Period, StoreStats, TimeBuckets
from hoptrace_analysis.reports.scope import Scope
from hoptrace_dashboards.markup import Content
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.state.background import BackgroundReports, Job
from hoptrace_dashboards.state.run_cache import RunCache, RunDetails
from hoptrace_dashboards.state.time_range import TimeRange
from hoptrace_dashboards.state.url import Address

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class PageContext:
    """Everything that a page is rendered from, for one request."""

    query: Query
    address: Address
    store: StoreStats
    time: TimeRange
    palette: Palette
    background: BackgroundReports
    run_cache: RunCache
    filter: Filter = NO_FILTER
    # The background reports for which the page had no result, or only an outdated one.
    pending_jobs: list[Job] = field(default_factory=list)

    @property
    def scope(self) -> Scope:
        """The runs in the page's time range that match its filter."""
        return self.scope_of(self.time.period)

    def scope_of(self, period: Period) -> Scope:
        """The runs in any period, such as the previous one, that match the page's filter."""
        return period.scope.filtered(self.filter)

    @property
    def buckets(self) -> TimeBuckets:
        return self.time.period.buckets(self.store)

    def load_run(self) -> RunDetails:
        """The run that the URL names, or else the latest."""
        return self.run_cache.get(self.query, self.address)

    def background_report(self, report: Callable[[Query, Scope], T], *key: str | None) -> T | None:
        """Return a slow report on this time range, or None if it is not ready yet.

        The page is rendered again once the report is ready. If computing it raised a
        `HoptraceError`, so does this. `key` is whatever else its result depends on.
        """
        scope = self.scope
        key = (
            report.__name__,
            self.time.since,
            self.time.until,
            str(self.time.zone),
            repr(self.filter.terms),
            *key,
        )
        job = Job(key, self.store, lambda query: report(query, scope))
        result, is_due = self.background.latest_result(job, self.query)
        if is_due:
            self.pending_jobs.append(job)
        if isinstance(result, HoptraceError):
            raise HoptraceError(str(result))
        return cast("T | None", result)

    def with_params(self, **parameters: str) -> "PageContext":
        address = Address(self.address.page, {**self.address.parameters, **parameters})
        return replace(self, address=address)

    def with_distinct_colours(self, agents: Iterable[str]) -> "PageContext":
        """Give clearly different colours to the agents that share a chart."""
        return replace(self, palette=self.palette.featuring(agents))

    def with_previous_period(self) -> "PageContext":
        """Extend the time range over the previous period, which trends need as a baseline."""
        return replace(self, time=self.time.with_previous_period(self.store))


@dataclass(frozen=True, slots=True)
class View:
    """A page's title and body, without the navigation around it."""

    title: str
    body: Content
    # Replaces the URL in the address bar, if the requested URL will later show something else.
    permalink: str | None = None
