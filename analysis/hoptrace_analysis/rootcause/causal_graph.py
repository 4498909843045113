"""The causal graph: back from a symptom to what could have reached it, and on from a fault."""

import heapq
from collections import defaultdict, deque
from itertools import count
from typing import NamedTuple

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Call, Channel, Handoff, Run, Turn

_ENDINGS = (Channel.VALUE, Channel.TRANSFER, Channel.ORDER)
# Of the returns that one way into a turn rules out, so many are kept for another way to find.
_MAX_SKIPPED = 64


class Edge(NamedTuple):
    """A handoff or, with none, the return of a call or a turn's going on as another."""

    sender: Turn
    receiver: Turn
    sent_ns: int
    received_ns: int
    handoff: Handoff | None
    # Nothing recorded shows that data passed here, though it may have.
    is_doubtful: bool = False


def build_graph(run: Run) -> list[Edge]:
    found = []
    for h in run.handoffs:
        if h.source is not None and h.turn is not None:
            is_doubtful = h.channel is Channel.ORDER and h.source.from_shim
            at_ns = (
                h.turn.start
                if h.starts_turn and h.channel is not Channel.MESSAGE
                else h.received_ns
            )
            found.append(
                Edge(h.source.turn, h.turn, h.sent_ns, min(at_ns, h.received_ns), h, is_doubtful)
            )
    for turn in run.turns:
        if turn.caller is not None and turn.end_step is not None:
            # One that returned nothing gave its caller nothing.
            has_result = (
                not turn.end_step.from_shim
                or turn.failure
                or payloads.output_of(turn.end_step).identity is not None
            )
            if has_result:
                found.append(Edge(turn, turn.caller, turn.end, turn.end, None))
        if turn.continues is not None:
            found.append(Edge(turn.continues, turn, turn.start, turn.start, None))
    return found


class Reach(NamedTuple):
    """How a turn's work, up to some time, got to the symptom."""

    until_ns: int
    is_doubtful: bool
    edge: Edge | None
    onward: "Reach | None"

    def chain(self) -> list[Edge]:
        chain, at = [], self
        while at.edge is not None and at.onward is not None:
            chain.append(at.edge)
            at = at.onward
        return chain


class Upstream:
    """Everything that could have reached a turn by some moment."""

    def __init__(self, graph: list[Edge], turn: Turn, at_ns: int) -> None:
        self.turns: dict[Turn, list[Reach]] = defaultdict(list)
        self.handoffs: dict[Handoff, Reach] = {}
        self.returns: dict[Turn, Reach] = {}
        self._into: dict[Turn, list[Edge]] = defaultdict(list)
        for hop in sorted(graph, key=lambda hop: hop.received_ns, reverse=True):
            self._into[hop.receiver].append(hop)
        self._doubtful: list[tuple[Turn, Reach]] = []
        self._walk([(turn, Reach(at_ns, False, None, None))])
        self._walk(self._doubtful)

    def _walk(self, starts: list[tuple[Turn, Reach]]) -> None:
        """Breadth first, so that chains are short. Each hop is followed once."""
        queue = deque(starts)
        is_second_pass = any(reach.is_doubtful for _, reach in starts)
        while queue:
            turn, reach = queue.popleft()
            self.turns[turn].append(reach)
            waiting, kept = self._into[turn], []
            while waiting and waiting[-1].received_ns <= reach.until_ns:
                hop = waiting.pop()
                is_return = hop.handoff is None and hop.sender.caller is turn
                if is_return and _came_from_elsewhere(reach):
                    kept.append(hop)
                    continue
                is_doubtful = (
                    reach.is_doubtful or hop.is_doubtful or (is_return and reach.edge is not None)
                )
                earlier = Reach(hop.sent_ns, is_doubtful, hop, reach)
                if hop.handoff is not None:
                    self.handoffs[hop.handoff] = earlier
                if hop.handoff is None or hop.handoff.channel in _ENDINGS:
                    self.returns.setdefault(hop.sender, earlier)
                later = is_doubtful and not is_second_pass
                (self._doubtful if later else queue).append((hop.sender, earlier))
            waiting += kept[-_MAX_SKIPPED:][::-1]

    def of(self, turn: Turn, at_ns: int) -> Reach | None:
        """How what this turn did at that time got to the symptom, if it can have."""
        return next((reach for reach in self.turns.get(turn, ()) if reach.until_ns >= at_ns), None)


def _came_from_elsewhere(reach: Reach) -> bool:
    """Whether a call's arguments are known not to hold what the caller's other callees returned."""
    handoff = reach.edge.handoff if reach.edge else None
    head = handoff.turn.start_step if handoff and handoff.turn else None
    if handoff is None or head is None or handoff.channel is not Channel.CALL or not head.from_shim:
        return False
    is_value = any(h.channel is Channel.VALUE for h in head.turn.inbound)
    return is_value or payloads.input_of(head).identity is None


def downstream_calls(graph: list[Edge], starts: list[tuple[Turn, int]]) -> list[Call]:
    """The calls made, from those moments on, by those turns and by all that they then fed."""
    out_of: dict[Turn, list[Edge]] = defaultdict(list)
    for hop in graph:
        out_of[hop.sender].append(hop)
    since: dict[Turn, int] = {}
    tie = count()
    heap = [(at_ns, next(tie), turn) for turn, at_ns in starts]
    heapq.heapify(heap)
    while heap:
        at_ns, _, turn = heapq.heappop(heap)
        if turn not in since:
            since[turn] = at_ns
            for hop in out_of[turn]:
                if hop.sent_ns >= at_ns and hop.receiver not in since:
                    heapq.heappush(heap, (hop.received_ns, next(tie), hop.receiver))
    return [
        call for turn, at_ns in since.items() for call in turn.calls if call.step.start >= at_ns
    ]
