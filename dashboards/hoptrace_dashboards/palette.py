"""Agents' colours. Each reads well on light and on dark, and none is the red of an error."""

from collections.abc import Iterable, Iterator

from hoptrace_analysis.model import ENTRY, NO_AGENT

GREY = "#8b949e"
_COLOURS = (
    "#4c74e0",
    "#11a08d",
    "#9d62e3",
    "#dd7a2c",
    "#d5599f",
    "#5f9f35",
    "#1b98d0",
    "#a0745a",
    "#8f9420",
    "#7580b8",
)
_GOLDEN_ANGLE = 137.5


class Palette:
    """The same agents in the same order have the same colours, whoever comes after them."""

    def __init__(self, agents: Iterable[str]) -> None:
        named = dict.fromkeys(agent for agent in agents if agent not in (NO_AGENT, ENTRY))
        self._places = {agent: place for place, agent in enumerate(named)}

    def __contains__(self, agent: str) -> bool:
        return agent in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def place(self, agent: str) -> int:
        return self._places.get(agent, -1)

    def __getitem__(self, agent: str) -> str:
        if (place := self.place(agent)) < 0:
            return GREY
        if place < len(_COLOURS):
            return _COLOURS[place]
        return f"oklch({(0.56, 0.68)[place % 2]} 0.11 {60 + place * _GOLDEN_ANGLE % 290:.0f})"
