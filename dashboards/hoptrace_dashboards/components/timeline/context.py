"""What a timeline is drawn from."""

from dataclasses import dataclass
from functools import cached_property

from hoptrace_analysis.model import Step
from hoptrace_dashboards.components.timeline.window import Window
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.state.run_cache import RunDetails
from hoptrace_dashboards.state.url import Address


@dataclass(frozen=True)
class TimelineContext:
    """A run to draw, and the page that it is drawn on, if any.

    Without an address the timeline is static: it shows the whole run, cannot be zoomed, and links
    to no page. The HTML export uses that form.
    """

    run: RunDetails
    palette: Palette
    address: Address | None = None
    selected: Step | None = None

    @property
    def is_static(self) -> bool:
        return self.address is None

    @cached_property
    def window(self) -> Window:
        return Window.from_address(self.run.loaded.run, self.address or Address())

    def zoom_url(self, start: float, end: float) -> str | None:
        return self.window.zoom_url(self.address, start, end) if self.address else None
