"""Routes an address to its page and renders it. Nothing here depends on Streamlit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.filters import resolve_filter
from hoptrace_analysis.reports.periods import StoreStats, store_stats
from hoptrace_analysis.reports.summary.agent_details import agents_by_first_seen
from hoptrace_analysis.reports.summary.search import filter_choices
from hoptrace_collector.client.query import lake_caveats, open_query, store_caveats
from hoptrace_collector.client.remote import RemoteSession
from hoptrace_collector.client.sessions import open_session
from hoptrace_dashboards.components.filter_bar import Choices
from hoptrace_dashboards.components.navigation import PAGES_WITHOUT_FILTER, page_frame
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.pages import (
    agents,
    compare,
    conversation,
    cost,
    doctor,
    empty,
    handoffs,
    overview,
    problems,
    runs,
)
from hoptrace_dashboards.pages.postmortem import page as postmortem
from hoptrace_dashboards.pages.run_filters import with_shared_filter
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.state.background import SMALL_STORE_SPANS, BackgroundReports, Job
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.run_cache import RunCache
from hoptrace_dashboards.state.time_range import (
    TimeRange,
    parse_time_range,
    salvage_time_range,
    with_form_applied,
)
from hoptrace_dashboards.state.url import Address

_MAX_AGENT_CHOICES = 200
_NAMES_MAX_AGE_S = 30  # A large store changes all the time, and its names rarely do.
# Each page's view function, by the path of its URL.
PAGES: dict[str, Callable[[PageContext], View]] = {
    "": overview.view,
    "cost": cost.view,
    "agents": agents.view,
    "handoffs": handoffs.view,
    "problems": problems.view,
    "runs": runs.view,
    "conversation": conversation.view,
    "postmortem": postmortem.view,
    "compare": compare.view,
    "doctor": doctor.view,
}


@dataclass(frozen=True, slots=True)
class Page:
    """A rendered page, with what is needed to tell when it is out of date."""

    address: Address
    view: View
    # The store's statistics when the page was rendered, or None if the store could not be read.
    store: StoreStats | None = None
    time: TimeRange | None = None
    pending_jobs: list[Job] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    # What the filter bar offers, or None if there are no runs to filter.
    choices: Choices | None = None
    has_sign_in: bool = False

    @property
    def tree(self) -> Node:
        return page_frame(
            self.address, self.time, self.caveats, self.view, self.choices, self.has_sign_in
        )


class _Names(NamedTuple):
    """The agents' colours, and what the filter bar offers."""

    store: StoreStats
    read_at: float
    palette: Palette
    choices: Choices | None


class Site:
    """The dashboards for one store. It holds the caches that all browser sessions share."""

    def __init__(self, target: str | Path, has_sign_in: bool = False) -> None:
        self.target = target
        self._has_sign_in = has_sign_in
        self.background = BackgroundReports(target)
        self.run_cache = RunCache()
        self._names = _Names(StoreStats(), 0, Palette([]), None)

    def page(self, address: Address) -> Page:
        """Render a page. An empty store or a `HoptraceError` gives a page that explains it."""
        applied = with_form_applied(address)
        page = replace(self._page(applied), has_sign_in=self._has_sign_in)
        if applied == address or page.view.permalink:
            return page
        return replace(page, view=replace(page.view, permalink=str(page.address)))

    def _page(self, address: Address) -> Page:
        store = None
        if address.page == "runs":
            address = with_shared_filter(address)
        try:
            with open_query(self.target) as query:
                store, caveats = store_stats(query), store_caveats(query)
                opens_trace = (
                    address.page == "postmortem" and store.other_traces and address.get("run")
                )
                if has_page := store.runs or address.page == "doctor" or opens_trace:
                    page = self.render(query, address, store)
            if not has_page:
                page = Page(
                    address, empty.welcome(self.target, self._collector_url(), store), store
                )
            return replace(page, caveats=caveats + lake_caveats(self.target) + page.caveats)
        except HoptraceError as error:
            time = None if store is None else salvage_time_range(address, store)
            view = empty.error_view(address, error)
            return Page(address, view, store, time, choices=self._names.choices)

    def render(self, query: Query, address: Address, store: StoreStats) -> Page:
        """Render a page from an open query, letting errors propagate."""
        has_filter = address.page not in PAGES_WITHOUT_FILTER
        choices = self._names_in(query, store).choices if has_filter and store.runs else None
        context = self.build_context(query, address, store)
        view = PAGES[address.page](context)
        filter_notes = (*context.filter.respellings, *context.filter.warnings)
        warnings = [text[0].upper() + text[1:] for text in filter_notes]
        return Page(address, view, store, context.time, context.pending_jobs, warnings, choices)

    def _names_in(self, query: Query, store: StoreStats) -> _Names:
        names = self._names
        is_recent = monotonic() - names.read_at < _NAMES_MAX_AGE_S
        if names.store != store and not (is_recent and names.store.spans > SMALL_STORE_SPANS):
            palette = Palette(agents_by_first_seen(query))
            choices = filter_choices(query) | {"agent": sorted(palette)[:_MAX_AGENT_CHOICES]}
            self._names = names = _Names(store, monotonic(), palette, choices)
        return names

    def build_context(self, query: Query, address: Address, store: StoreStats) -> PageContext:
        palette = self._names_in(query, store).palette
        time = parse_time_range(address, store)
        where = None if address.page in PAGES_WITHOUT_FILTER else address.where
        run_filter = resolve_filter(query, where, strict=False, respell=True)
        return PageContext(
            query, address, store, time, palette, self.background, self.run_cache, run_filter
        )

    def current_stats(self) -> StoreStats | None:
        """The store's statistics now, or None if it cannot be read."""
        try:
            with open_query(self.target) as query:
                return store_stats(query)
        except HoptraceError:
            return None

    def _collector_url(self) -> str | None:
        with open_session(self.target) as store:
            return store.url if isinstance(store, RemoteSession) else None
