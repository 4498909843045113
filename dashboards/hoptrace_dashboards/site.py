"""From an address to a whole page. Nothing here knows of Streamlit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import Extent, extent
from hoptrace_analysis.reports.team import agents_by_arrival
from hoptrace_collector.reading import reading
from hoptrace_collector.remote import Remote
from hoptrace_collector.sessions import session
from hoptrace_dashboards.address import Address
from hoptrace_dashboards.background import Background, Job
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.parts.frame import frame
from hoptrace_dashboards.time_range import time_range
from hoptrace_dashboards.views import (
    agents,
    compare,
    doctor,
    empty,
    handoffs,
    overview,
    postmortem,
    runs,
)
from hoptrace_dashboards.visit import View, Visit

PAGES: dict[str, Callable[[Visit], View]] = {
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
    title: str
    tree: Node
    # What it shows the store as. None if that could not be read.
    store: Extent | None = None
    awaited: list[Job] = field(default_factory=list)
    is_failure: bool = False


class Site:
    def __init__(self, target: str | Path) -> None:
        self.target = target
        self.background = Background(target)

    def page(self, address: Address) -> Page:
        try:
            with reading(self.target) as query:
                page = self.drawn(query, address)
            return page or self._welcome(address)
        except HoptraceError as error:
            view = empty.failure(address, error)
            return Page(view.title, frame(address, None, view), is_failure=True)

    def drawn(self, query: Query, address: Address) -> Page | None:
        """None if the store is empty."""
        store = extent(query)
        if not store.runs and not store.lost_spans:
            return None
        try:
            visit = self.visit(query, address, store)
            view = PAGES[address.page](visit)
        except HoptraceError as error:
            view = empty.failure(address, error)
            return Page(view.title, frame(address, None, view), store, is_failure=True)
        return Page(view.title, frame(address, visit.time, view), store, visit.awaited)

    def _welcome(self, address: Address) -> Page:
        with session(self.target) as store:
            collector = store.url if isinstance(store, Remote) else None
        view = empty.welcome(self.target, collector)
        return Page(view.title, frame(address, None, view), Extent())

    def visit(self, query: Query, address: Address, store: Extent) -> Visit:
        palette = Palette(agents_by_arrival(query))
        return Visit(query, address, store, time_range(address, store), palette, self.background)

    def extent(self) -> Extent | None:
        try:
            with reading(self.target) as query:
                return extent(query)
        except HoptraceError:
            return None
