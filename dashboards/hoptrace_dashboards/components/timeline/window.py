"""The range of a run that its timeline shows: `from` and `to` in the URL, in seconds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import Run
from hoptrace_analysis.model.attributes import number
from hoptrace_dashboards.components.charts import format_decimal, round_interval
from hoptrace_dashboards.markup import css_percent
from hoptrace_dashboards.state.url import Address

_MIN_LENGTH_NS = 1000
_TICK_COUNT = 8
_CLOCK_INTERVALS_S = (30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200)


@dataclass(frozen=True, slots=True)
class Window:
    run: Run
    start: int
    end: int

    @classmethod
    def from_address(cls, run: Run, address: Address) -> "Window":
        run_length = max(run.end - run.start, _MIN_LENGTH_NS)

        def offset(name: str, default: int) -> int:
            seconds = number(address.get(name))
            return default if seconds is None else round(min(max(seconds * 1e9, 0), run_length))

        start = min(offset("from", 0), run_length - _MIN_LENGTH_NS)
        end = max(offset("to", run_length), start + _MIN_LENGTH_NS)
        return cls(run, run.start + start, run.start + end)

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def covers_run(self) -> bool:
        return self.start <= self.run.start and self.end >= self.run.end

    def overlaps(self, start: int, end: int) -> bool:
        return start <= self.end and end >= self.start

    def x(self, ns: int) -> float:
        """A time's position, from 0 at the window's start to 1 at its end."""
        return (ns - self.start) / self.length

    def css_position(self, start: int, end: int) -> str:
        left, right = max(self.x(start), 0), min(self.x(end), 1)
        return f"left:{css_percent(left)};width:{css_percent(right - left)}"

    def zoom_url(self, address: Address, start: float, end: float) -> str:
        """The page's URL, zoomed to a range, which is moved if necessary to lie within the run."""
        length = min(end - start, self.run.end - self.run.start)
        first = min(max(start - self.run.start, 0), self.run.end - self.run.start - length)
        digits = min(max(4 - math.floor(math.log10(max(length, 1) / 1e9)), 0), 9)
        ends = {"from": first, "to": first + length}
        is_whole_run = length == self.run.end - self.run.start
        parameters = {
            name: None if is_whole_run else f"{ns / 1e9:.{digits}f}" for name, ns in ends.items()
        }
        return address.link_with(**parameters)

    def ticks(self) -> Iterator[tuple[float, str]]:
        """The position and the label of each tick on the time axis."""
        start_s, length_s = (self.start - self.run.start) / 1e9, self.length / 1e9
        end_s, min_interval = start_s + length_s, length_s / _TICK_COUNT
        interval = round_interval(min_interval)
        if uses_clock_units := interval > 20:
            interval = next((s for s in _CLOCK_INTERVALS_S if s >= min_interval), interval)
        for n in range(math.ceil(start_s / interval), math.floor(end_s / interval) + 1):
            at = n * interval
            if uses_clock_units or not at:
                text = duration(at).removesuffix(" 00s").removesuffix(" 00m").replace(".0 ", " ")
            elif end_s >= 1:
                text = f"{format_decimal(at)} s"
            else:
                text = f"{format_decimal(at * 1000)} ms"
            yield (at - start_s) / length_s, text
