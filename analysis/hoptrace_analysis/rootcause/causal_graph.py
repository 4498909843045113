"""The causal graph: what could have reached a symptom, and what a fault could have affected."""

import heapq
from collections import defaultdict, deque
from itertools import count
from typing import NamedTuple

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Call, Channel, Handoff, Run, Turn

_RESULT_CHANNELS = (Channel.VALUE, Channel.TRANSFER, Channel.ORDER)
# When one path into a turn rules out some returns, this many are kept for other paths to try.
_MAX_SKIPPED = 64


class Edge(NamedTuple):
    """A handoff or, if `handoff` is None, a call's return or a turn continuing as another."""

    sender: Turn
    receiver: Turn
    sent_ns: int
    received_ns: int
    handoff: Handoff | None
    # Data may have passed along it, but nothing recorded shows that.
    is_doubtful: bool = False


def build_graph(run: Run) -> list[Edge]:
    edges = []
    for h in run.handoffs:
        if h.source is not None and h.turn is not None:
            is_doubtful = h.channel is Channel.ORDER and h.source.from_shim
            at_ns = (
                h.turn.start
                if h.starts_turn and h.channel is not Channel.MESSAGE
                else h.received_ns
            )
            edges.append(
                Edge(h.source.turn, h.turn, h.sent_ns, min(at_ns, h.received_ns), h, is_doubtful)
            )
    for turn in run.turns:
        if turn.caller is not None and turn.end_step is not None:
            # A turn that returned nothing gave its caller no data.
            has_result = (
                not turn.end_step.from_shim
                or turn.failure
                or payloads.output_of(turn.end_step).identity is not None
            )
            if has_result:
                edges.append(Edge(turn, turn.caller, turn.end, turn.end, None))
        if turn.continues is not None:
            edges.append(Edge(turn.continues, turn, turn.start, turn.start, None))
    return edges


class Reach(NamedTuple):
    """The path by which a turn's work, up to some time, reached the symptom."""

    until_ns: int
    is_doubtful: bool
    edge: Edge | None
    onward: "Reach | None"

    def chain(self) -> list[Edge]:
        chain, current = [], self
        while current.edge is not None and current.onward is not None:
            chain.append(current.edge)
            current = current.onward
        return chain


class Upstream:
    """Everything that could have reached a turn by a given time."""

    def __init__(self, graph: list[Edge], turn: Turn, at_ns: int) -> None:
        self.turns: dict[Turn, list[Reach]] = defaultdict(list)
        self.handoffs: dict[Handoff, Reach] = {}
        self.returns: dict[Turn, Reach] = {}
        self._edges_into: dict[Turn, list[Edge]] = defaultdict(list)
        for edge in sorted(graph, key=lambda edge: edge.received_ns, reverse=True):
            self._edges_into[edge.receiver].append(edge)
        self._doubtful: list[tuple[Turn, Reach]] = []
        self._walk([(turn, Reach(at_ns, False, None, None))])
        self._walk(self._doubtful)

    def _walk(self, starts: list[tuple[Turn, Reach]]) -> None:
        """Search breadth first, so that chains are short. Each edge is followed once."""
        queue = deque(starts)
        is_second_pass = any(reach.is_doubtful for _, reach in starts)
        while queue:
            turn, reach = queue.popleft()
            self.turns[turn].append(reach)
            waiting, skipped = self._edges_into[turn], []
            while waiting and waiting[-1].received_ns <= reach.until_ns:
                edge = waiting.pop()
                is_return = edge.handoff is None and edge.sender.caller is turn
                if is_return and _excludes_other_returns(reach):
                    skipped.append(edge)
                    continue
                is_doubtful = (
                    reach.is_doubtful or edge.is_doubtful or (is_return and reach.edge is not None)
                )
                earlier = Reach(edge.sent_ns, is_doubtful, edge, reach)
                if edge.handoff is not None:
                    self.handoffs[edge.handoff] = earlier
                if edge.handoff is None or edge.handoff.channel in _RESULT_CHANNELS:
                    self.returns.setdefault(edge.sender, earlier)
                later = is_doubtful and not is_second_pass
                (self._doubtful if later else queue).append((edge.sender, earlier))
            waiting += skipped[-_MAX_SKIPPED:][::-1]

    def of(self, turn: Turn, at_ns: int) -> Reach | None:
        """The path from this turn's work at that time to the symptom, if there is one."""
        return next((reach for reach in self.turns.get(turn, ()) if reach.until_ns >= at_ns), None)


def _excludes_other_returns(reach: Reach) -> bool:
    """Whether a call's arguments cannot contain what the caller's other callees returned."""
    handoff = reach.edge.handoff if reach.edge else None
    start_step = handoff.turn.start_step if handoff and handoff.turn else None
    if (
        handoff is None
        or start_step is None
        or handoff.channel is not Channel.CALL
        or not start_step.from_shim
    ):
        return False
    is_value = any(h.channel is Channel.VALUE for h in start_step.turn.inbound)
    return is_value or payloads.input_of(start_step).identity is None


def downstream_calls(graph: list[Edge], starts: list[tuple[Turn, int]]) -> list[Call]:
    """The calls that these turns made from those times on, and those of every turn they fed."""
    edges_out_of: dict[Turn, list[Edge]] = defaultdict(list)
    for edge in graph:
        edges_out_of[edge.sender].append(edge)
    since: dict[Turn, int] = {}
    tiebreak = count()
    heap = [(at_ns, next(tiebreak), turn) for turn, at_ns in starts]
    heapq.heapify(heap)
    while heap:
        at_ns, _, turn = heapq.heappop(heap)
        if turn not in since:
            since[turn] = at_ns
            for edge in edges_out_of[turn]:
                if edge.sent_ns >= at_ns and edge.receiver not in since:
                    heapq.heappush(heap, (edge.received_ns, next(tiebreak), edge.receiver))
    return [
        call for turn, at_ns in since.items() for call in turn.calls if call.step.start >= at_ns
    ]
