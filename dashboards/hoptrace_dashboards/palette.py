"""Agents' colours. Each is legible on light and dark, and none is the red used for errors."""

from collections.abc import Iterable, Iterator
from copy import copy

from hoptrace_analysis.model import ENTRY, NO_AGENT

GREY = "#8b949e"
# For the band that adds up the rest of a chart. It is not the grey of steps outside any agent.
OTHERS = "var(--neutral)"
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
# These are easy to tell apart, even side by side.
DISTINCT = _COLOURS[:8]
_GOLDEN_ANGLE = 137.5


class Palette:
    """Assigns colours by position, so adding agents never changes the earlier agents' colours."""

    def __init__(self, agents: Iterable[str]) -> None:
        real_agents = dict.fromkeys(agent for agent in agents if agent not in (NO_AGENT, ENTRY))
        self._positions = {agent: position for position, agent in enumerate(real_agents)}
        self._swapped: dict[int, int] = {}

    def featuring(self, agents: Iterable[str]) -> "Palette":
        """A copy in which up to eight agents have `DISTINCT` colours. Those that have one keep it.

        Each of the others swaps colours with an agent that is not among them.
        """
        positions = [self._positions[agent] for agent in agents if agent in self]
        free = (n for n in range(len(DISTINCT)) if n not in positions)
        swaps = dict(zip((n for n in positions if n >= len(DISTINCT)), free, strict=False))
        palette = copy(self)
        palette._swapped = swaps | {new: old for old, new in swaps.items()}
        return palette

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
        position = self._swapped.get(position, position)
        if position < len(_COLOURS):
            return _COLOURS[position]
        return f"oklch({(0.56, 0.68)[position % 2]} 0.11 {60 + position * _GOLDEN_ANGLE % 290:.0f})"
