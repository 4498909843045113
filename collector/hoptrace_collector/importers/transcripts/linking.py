"""Works out each turn's run, and the turn that sent it its work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from hoptrace_collector.importers.transcripts.model import ANYONE, UNNAMED, Place, Tool, Turn

_RECENT_TURNS = 8
_MAX_WAIT_NS = 3600 * 10**9


class _Send(NamedTuple):
    turn: Turn
    tool: Tool


class Linker:
    """Give it all of a family's turns, and read their `places`."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self.places: dict[str, Place] = {}
        self._by_address: dict[str, list[Turn]] = defaultdict(list)
        self._sends: dict[str, list[_Send]] = defaultdict(list)
        self._used: set[Tool] = set()
        # For each conversation, the work that it gave away and has not been woken by.
        self._delegated: dict[str, list[Turn]] = defaultdict(list)
        for turn in sorted(turns, key=lambda turn: turn.start):
            self.places[turn.id] = self._place(turn)
            for address in turn.addresses:
                self._by_address[address].append(turn)
            for tool in turn.tools:
                for target in tool.targets:
                    self._sends[target].append(_Send(turn, tool))

    def _place(self, turn: Turn) -> Place:
        place = None
        if turn.trigger == "message":
            place = self._by_send(turn) or self._by_sender(turn)
        elif turn.trigger == "continuation":
            place = self._as_continuation(turn)
        is_own_run = turn.trigger not in ("message", "continuation")
        return place or Place(turn.id if is_own_run else turn.orphan_run or turn.id, turn.agent)

    def _by_send(self, turn: Turn) -> Place | None:
        """Match it to a tool call that addressed it, and that no other turn has answered."""
        for address in turn.addresses:
            sends = self._sends[address] = [
                send
                for send in self._sends[address]
                if send.tool not in self._used and send.tool.start > turn.start - _MAX_WAIT_NS
            ]
            possible = [s for s in sends if s.tool.start <= turn.start and _may_have_sent(s, turn)]
            quoted = [s for s in possible if (s.tool.message or "")[:200] in (turn.input or "")]
            if send := next(iter(quoted or possible), None):
                self._used.add(send.tool)
                tool = send.tool
                is_awaited = tool.end >= turn.end if tool.end else send.turn.is_open
                place = self._from(send.turn, turn, tool.start, tool.receiver)
                if not is_awaited:
                    self._delegated[send.turn.addresses[0]].append(turn)
                return place._replace(tool=tool.id, message=tool.message, is_awaited=is_awaited)
        return None

    def _by_sender(self, turn: Turn) -> Place | None:
        """With no tool call behind it, it is a reply that the program passed on."""
        own_runs = {self.places[each.id].run for each in self._recent(turn.addresses[:1])}
        recent = list(self._recent(turn.sender))
        answering = (each for each in recent if self.places[each.id].run in own_runs)
        if sender := next(answering, None) or next(iter(recent), None):
            return self._from(sender, turn, min(sender.end, turn.start))
        return None

    def _from(self, sender: Turn, turn: Turn, sent: int, asked_for: str | None = None) -> Place:
        agent = turn.agent
        if earlier := self._by_address[turn.addresses[0]]:  # It keeps its name, whoever writes.
            agent = self.places[earlier[-1].id].agent
        elif turn.own_kind and sender.agent == agent:
            agent = turn.own_kind
        elif agent == UNNAMED:
            agent = asked_for or agent
        return Place(self.places[sender.id].run, agent, sender.id, None, sent)

    def _as_continuation(self, turn: Turn) -> Place | None:
        waiting = self._delegated[turn.addresses[0]]
        if turn.sender == (ANYONE,):
            cause = next((each for each in reversed(waiting) if each.end <= turn.start), None)
        else:
            # If the sub-agent's transcript is missing, the turn that started it will do.
            starters = (send.turn for name in turn.sender for send in reversed(self._sends[name]))
            cause = next(self._recent(turn.sender), None) or next(starters, None)
        waiting[:] = [each for each in waiting if each is not cause][-_RECENT_TURNS:]
        earlier = self._by_address[turn.addresses[0]]
        run = self.places[cause.id].run if cause else None
        in_run = (each for each in reversed(earlier) if self.places[each.id].run == run)
        if previous := (cause and next(in_run, None)) or next(reversed(earlier), None):
            place = self.places[previous.id]
            return Place(place.run, place.agent, previous.id)
        return None

    def _recent(self, addresses: tuple[str, ...]) -> Iterator[Turn]:
        """The latest turns of the first of these conversations that is known."""
        known = (self._by_address[address] for address in addresses)
        return islice(reversed(next(filter(None, known), [])), _RECENT_TURNS)


def _may_have_sent(send: _Send, turn: Turn) -> bool:
    is_named = not {ANYONE, *send.turn.addresses}.isdisjoint(turn.sender or [ANYONE])
    return is_named and send.turn.addresses[0] != turn.addresses[0]
