"""The critical path: walks back from the run's end, always to what the current step waited for."""

from bisect import bisect_right
from collections import defaultdict

from hoptrace_analysis.model import Channel, Handoff, Role, Run, Segment, Step, Turn

# With millisecond clocks, a child can seem to end just after the parent that waited for it.
_OVERHANG_NS = 1_000_000
_OFF_PATH = (Role.SCORE, Role.SETUP)
_MODELS = (Role.MODEL, Role.COPY)


def find_critical_path(run: Run) -> None:
    run.critical_path = _BackwardWalk(run).segments()
    for segment in run.critical_path:
        (segment.handoff or segment.turn).critical_ns += segment.end - segment.start


class _BackwardWalk:
    """The walk ends because `_now` only decreases, and each child and handoff is followed once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._now = run.end
        self._path: list[Segment] = []
        self._arrivals: dict[Step, list[Handoff]] = defaultdict(list)
        # A receipt span that wraps the call to an agent counts as that agent's time.
        self._turn_of_receipt: dict[Step, Turn] = {}
        for handoff in run.handoffs:
            self._index_arrival(handoff)
        self._ends: dict[Step, int] = {}
        self._awaited: dict[Step | None, list[Step]] = defaultdict(list)
        self._find_awaited()
        self._by_end = sorted(self._ends, key=self._ends.__getitem__)
        self._joined: set[Step] = set()
        self._by_thread: dict[str, list[Step]] = defaultdict(list)
        for step in self._by_end:
            if step.thread is not None:
                self._by_thread[step.thread].append(step)

    def segments(self) -> list[Segment]:
        step = self._next_awaited(None)
        while self._now > self._run.start:
            step = self._walk_through(step) if step is not None else self._cross_gap()
        return self._path[::-1]

    def _index_arrival(self, handoff: Handoff) -> None:
        target, turn = handoff.target, handoff.turn
        if target is None or turn is None or handoff.channel is Channel.ENTRY:
            return
        if target.turn is not turn:
            self._turn_of_receipt[target] = turn
        elif handoff.blocked_from_ns is None and not (target.starts_turn or target.is_detached):
            # It arrived before the turn asked for it, so it can only have delayed the turn's start.
            if not handoff.starts_turn or handoff.sent_ns > turn.start or turn.start_step is None:
                return
            target = turn.start_step
        self._arrivals[target].append(handoff)

    def _find_awaited(self) -> None:
        """Assign each step to the nearest ancestor that could have waited for it."""
        ends = self._ends
        waiter: dict[Step, Step | None] = {}
        # The nearest ancestor that is outside all agents, such as the run's root.
        outside: dict[Step, Step | None] = {}
        detached_turns: set[Turn] = set()
        for step in self._run.steps:
            parent = step.parent
            is_off_path = step.role in _OFF_PATH and not step.children
            if is_off_path or (parent is not None and parent not in ends):
                continue
            end, ancestor = step.end, parent
            outside[step] = None
            if parent is not None:
                is_outside = parent.turn.start_step is None and not parent.is_detached
                outside[step] = parent if is_outside else outside[parent]
                if step.starts_turn and (step.is_detached or parent.is_detached):
                    detached_turns.add(step.turn)
                is_unawaited = step.is_detached or parent.is_detached or step.turn in detached_turns
                if (
                    step.start < ends[parent] < end <= ends[parent] + _OVERHANG_NS
                    and not is_unawaited
                ):
                    end = ends[parent] if end < self._run.end else end
                elif is_unawaited and end > ends[parent] and not self._is_within_turn(step, parent):
                    ancestor = outside[step]  # A sender does not wait for its receiver.
            while ancestor is not None and ends[ancestor] < end:
                ancestor = waiter[ancestor]
            ends[step], waiter[step] = end, ancestor
            self._awaited[ancestor].append(step)
        for steps in self._awaited.values():
            if len(steps) > 1:
                steps.sort(key=lambda step: (ends[step], -step.start))

    @staticmethod
    def _is_within_turn(step: Step, parent: Step) -> bool:
        return (
            step.turn is parent.turn and step.role is not Role.AGENT and step.end <= step.turn.end
        )

    def _next_awaited(self, step: Step | None) -> Step | None:
        children = self._awaited.get(step)
        if not children:
            return None
        # Siblings that ran one after the other may seem to overlap slightly.
        slack_ns = min((step.end - step.start) // 100, _OVERHANG_NS) if step else 0
        while children:
            child = children.pop()
            end = self._ends[child]
            overlap_ns = end - self._now
            is_before = overlap_ns <= 0 or overlap_ns <= min(
                slack_ns, (self._now - child.start) // 10
            )
            if is_before and not self._is_unnested_copy(child):
                return child if step is None or end >= step.start else None
        return None

    @staticmethod
    def _is_unnested_copy(step: Step) -> bool:
        return step.role is Role.COPY and (step.parent is None or step.parent.role not in _MODELS)

    def _walk_through(self, step: Step) -> Step | None:
        """Account for the time within `step`, and return the step to continue with."""
        end = self._ends.get(step, step.end)
        if end < self._now:
            self._add_segment("work" if step in self._turn_of_receipt else "wait", step, end)
        if step.role is Role.RECEIVE and (source := self._follow_handoff(step)) is not step:
            return source
        child = self._last_to_finish(step) if step.role is Role.JOIN else self._next_awaited(step)
        kind = (
            "wait"
            if step.role in (Role.RECEIVE, Role.JOIN) and step not in self._turn_of_receipt
            else "work"
        )
        self._add_segment(kind, step, self._ends[child] if child else step.start)
        if child is not None:
            return child
        source = self._follow_handoff(step)
        return step.parent if source is step else source

    def _follow_handoff(self, step: Step) -> Step | None:
        """Go back along the handoff that `step` waited for. If there is none, return `step`."""
        arrivals = self._arrivals.pop(step, None)
        if not arrivals:
            return step
        handoff = max(arrivals, key=lambda each: (each.sent_ns, each.channel is Channel.CALL))
        if handoff.channel is Channel.CALL:
            return step
        if handoff.source is None:  # It came from another run, so this run shows only the wait.
            since_ns = handoff.blocked_from_ns or (step.start if step.parent else handoff.sent_ns)
            self._add_segment("wait", step, max(since_ns, handoff.sent_ns), handoff)
            return step
        source = self._busy_before(step, handoff) or handoff.source
        sent_ns = handoff.sent_ns if source is handoff.source else self._ends[source]
        self._add_segment("wait", step, sent_ns, handoff)
        return source

    def _busy_before(self, step: Step, handoff: Handoff) -> Step | None:
        """The step that kept this step's thread busy after the handoff had arrived, if any."""
        is_push = handoff.channel is Channel.MESSAGE and handoff.target is step
        if step.thread is None or is_push or handoff.blocked_from_ns is not None:
            return None
        if step.parent is not None and step.parent.thread != step.thread:
            return None  # Time spent waiting for a pool's thread counts as time in the queue.
        same_thread = self._by_thread[step.thread]
        index = bisect_right(same_thread, min(step.start, self._now), key=self._ends.__getitem__)
        latest = same_thread[index - 1] if index else None
        if latest is None or latest is step or self._ends[latest] <= handoff.sent_ns:
            return None
        return latest

    def _last_to_finish(self, join: Step) -> Step | None:
        """The step of another turn that ended last during a join. It is followed only once."""
        if join in self._joined:
            return None
        self._joined.add(join)
        steps = self._by_end
        for index in reversed(range(bisect_right(steps, self._now, key=self._ends.__getitem__))):
            step = steps[index]
            if self._ends[step] <= join.start:
                break
            if step.turn is not join.turn and not self._is_unnested_copy(step):
                return step
        return None

    def _cross_gap(self) -> Step | None:
        """Nothing shows what came before, so continue with the step that was running last."""
        steps = self._by_end
        while steps and (steps[-1].start >= self._now or self._is_unnested_copy(steps[-1])):
            steps.pop()
        step = steps.pop() if steps else None
        anchor = self._path[-1].step if self._path else self._run.steps[0]
        since_ns = self._ends[step] if step else self._run.start
        self._add_segment("wait", anchor, since_ns, turn=self._run.unowned)
        return step

    def _add_segment(
        self,
        kind: str,
        step: Step,
        since_ns: int,
        handoff: Handoff | None = None,
        turn: Turn | None = None,
    ) -> None:
        if since_ns < self._run.start:
            since_ns = self._run.start
        until_ns, path = self._now, self._path
        if since_ns >= until_ns:
            return
        turn = turn or (handoff and handoff.turn) or self._turn_of_receipt.get(step, step.turn)
        last = path[-1] if path and path[-1].step is step else None
        if last and (last.kind, last.turn, last.handoff) == (kind, turn, handoff):
            last.start = since_ns
        else:
            path.append(Segment(kind, turn, step, since_ns, until_ns, handoff))
        self._now = since_ns
