"""From an address to a whole page. Nothing here knows of Streamlit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import StoreStats, store_stats
from hoptrace_analysis.reports.summary.agent_details import agents_by_first_seen
from hoptrace_collector.client.query import caveats, open_query
from hoptrace_collector.client.remote import Remote
from hoptrace_collector.client.sessions import session
from hoptrace_dashboards.components.navigation import frame
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.pages import agents, compare, doctor, empty, handoffs, overview, runs
from hoptrace_dashboards.pages.postmortem import page as postmortem
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.state.background import Background, Job
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.run_cache import RunCache
from hoptrace_dashboards.state.time_range import TimeRange, time_range
from hoptrace_dashboards.state.url import Address

PAGES: dict[str, Callable[[PageContext], View]] = {
    "": overview.view,
    "agents": agents.view,
    "handoffs": handoffs.view,
    "runs": runs.view,
    "postmortem": postmortem.view,
    "compare": compare.view,
    "doctor": doctor.view,
}


@dataclass(frozen=True, slots=True)
class Page:
    address: Address
    view: View
    # What it shows the store as. None if that could not be read.
    store: StoreStats | None = None
    time: TimeRange | None = None
    awaited: list[Job] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    @property
    def tree(self) -> Node:
        return frame(self.address, self.time, self.caveats, self.view)


class Site:
    def __init__(self, target: str | Path) -> None:
        self.target = target
        self.background = Background(target)
        self._open_runs = RunCache()
        self._palette = StoreStats(), Palette([])

    def page(self, address: Address) -> Page:
        store = None
        try:
            with open_query(self.target) as query:
                store = store_stats(query)
                if store.runs or address.page == "doctor":
                    page = self.drawn(query, address, store)
            if not store.runs and address.page != "doctor":
                page = Page(address, empty.welcome(self.target, self._collector(), store), store)
            return replace(page, caveats=caveats(self.target))
        except HoptraceError as error:
            return Page(address, empty.failure(address, error), store)

    def drawn(self, query: Query, address: Address, store: StoreStats) -> Page:
        visit = self.visit(query, address, store)
        return Page(address, PAGES[address.page](visit), store, visit.time, visit.awaited)

    def visit(self, query: Query, address: Address, store: StoreStats) -> PageContext:
        made_for, palette = self._palette
        if made_for != store:
            self._palette = store, (palette := Palette(agents_by_first_seen(query)))
        time = time_range(address, store)
        return PageContext(query, address, store, time, palette, self.background, self._open_runs)

    def extent(self) -> StoreStats | None:
        try:
            with open_query(self.target) as query:
                return store_stats(query)
        except HoptraceError:
            return None

    def _collector(self) -> str | None:
        with session(self.target) as store:
            return store.url if isinstance(store, Remote) else None
