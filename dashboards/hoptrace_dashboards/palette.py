"""Agents' colours. Each is legible on light and dark, and none is the red used for errors."""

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
    """Assigns colours by position, so adding agents never changes the earlier agents' colours."""

    def __init__(self, agents: Iterable[str]) -> None:
        real_agents = dict.fromkeys(agent for agent in agents if agent not in (NO_AGENT, ENTRY))
        self._positions = {agent: position for position, agent in enumerate(real_agents)}

    def __contains__(self, agent: str) -> bool:
        return agent in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def position(self, agent: str) -> int:
        """The agent's position in the palette, or -1 if it is not there."""
        return self._positions.get(agent, -1)

    def __getitem__(self, agent: str) -> str:
        if (position := self.position(agent)) < 0:
            return GREY
        if position < len(_COLOURS):
            return _COLOURS[position]
        return f"oklch({(0.56, 0.68)[position % 2]} 0.11 {60 + position * _GOLDEN_ANGLE % 290:.0f})"
