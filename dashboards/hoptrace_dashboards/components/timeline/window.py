"""The stretch of a run that its timeline shows: `from` and `to` in the URL, in seconds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import Run
from hoptrace_analysis.model.attributes import number
from hoptrace_dashboards.components.charts import format_decimal, round_interval
from hoptrace_dashboards.markup import css_percent
from hoptrace_dashboards.state.url import Address

_SHORTEST_NS = 1000
_TICKS = 8
_CLOCK_STEPS_S = (30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200)


@dataclass(frozen=True, slots=True)
class Window:
    run: Run
    address: Address
    start: int
    end: int

    @classmethod
    def of(cls, run: Run, address: Address) -> "Window":
        whole = max(run.end - run.start, _SHORTEST_NS)

        def offset(name: str, default: int) -> int:
            seconds = number(address.get(name))
            return default if seconds is None else round(min(max(seconds * 1e9, 0), whole))

        start = min(offset("from", 0), whole - _SHORTEST_NS)
        end = max(offset("to", whole), start + _SHORTEST_NS)
        return cls(run, address, run.start + start, run.start + end)

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def is_whole(self) -> bool:
        return self.start <= self.run.start and self.end >= self.run.end

    def shows(self, start: int, end: int) -> bool:
        return start <= self.end and end >= self.start

    def x(self, ns: int) -> float:
        """From 0 to 1, for what it shows."""
        return (ns - self.start) / self.length

    def place(self, start: int, end: int) -> str:
        left, right = max(self.x(start), 0), min(self.x(end), 1)
        return f"left:{css_percent(left)};width:{css_percent(right - left)}"

    def url(self, start: float, end: float) -> str:
        """Of this view, zoomed to that stretch, which is moved to lie within the run."""
        length = min(end - start, self.run.end - self.run.start)
        first = min(max(start - self.run.start, 0), self.run.end - self.run.start - length)
        digits = min(max(4 - math.floor(math.log10(max(length, 1) / 1e9)), 0), 9)
        ends = {"from": first, "to": first + length}
        is_all = length == self.run.end - self.run.start
        given = {name: None if is_all else f"{ns / 1e9:.{digits}f}" for name, ns in ends.items()}
        return self.address.link_with(**given)

    def ticks(self) -> Iterator[tuple[float, str]]:
        start_s, length_s = (self.start - self.run.start) / 1e9, self.length / 1e9
        step = round_interval(length_s / _TICKS)
        if step > 20:
            step = next((each for each in _CLOCK_STEPS_S if each >= length_s / _TICKS), step)
        for n in range(math.ceil(start_s / step), math.floor((start_s + length_s) / step) + 1):
            at = n * step
            if step > 20 or not at:
                text = duration(at).removesuffix(" 00s").removesuffix(" 00m").replace(".0 ", " ")
            else:
                text = (
                    f"{format_decimal(at)} s"
                    if start_s + length_s >= 1
                    else f"{format_decimal(at * 1000)} ms"
                )
            yield (at - start_s) / length_s, text
