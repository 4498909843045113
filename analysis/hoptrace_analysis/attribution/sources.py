"""Counts work once when both a program's transcript and its telemetry report it.

The transcript's turns, calls and names are kept. The telemetry adds only what the transcript lacks.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from hoptrace._pricing.usage import merge
from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS, models_agree
from hoptrace_analysis.model import Role, Run, Source, Step, Trace

# How far apart two calls can be that only their counts identify. A store looks no further.
_SAME_COUNTS_NS = 10**9


def find_same_work(traces: list[Trace]) -> list[tuple[Step, Step]]:
    """Pair turns and model calls of the telemetry with the same ones in transcripts."""
    steps = [step for trace in traces for step in trace.sourced]
    copies = [step for step in steps if step.source is Source.TELEMETRY]
    if len(copies) in (0, len(steps)):
        return []
    originals: dict[object, list[Step]] = defaultdict(list)
    for step in sorted(steps, key=_start_order):
        if step.source is Source.TRANSCRIPT:
            for key in _keys(step):
                originals[key].append(step)
    pairs: dict[Step, Step] = {}
    for copy in sorted(copies, key=_start_order):
        candidates = (each for key in _keys(copy) for each in originals.get(key, ()))
        same = [each for each in candidates if each not in pairs and _is_same(copy, each)]
        if same:
            pairs[min(same, key=lambda each: abs(each.end - copy.end))] = copy
    return [(copy, original) for original, copy in pairs.items()]


def _start_order(step: Step) -> tuple[int, tuple[str, str]]:
    return step.start, step.ref


def _keys(step: Step) -> Iterator[object]:
    if step.turn_id:
        yield "turn", step.turn_id
    elif request := step.request:
        if request.response_id:
            yield request.response_id
        if request.usage.input:
            yield request.usage[:2]


def _is_same(copy: Step, original: Step) -> bool:
    gap_ns = max(copy.start - original.end, original.start - copy.end)
    if copy.request is None or original.request is None:
        return gap_ns <= SAME_RESPONSE_NS
    ids = copy.request.response_id, original.request.response_id
    if all(ids):
        return ids[0] == ids[1] and gap_ns <= SAME_RESPONSE_NS  # Mock servers repeat ids.
    if (turn_id := _turn_id(copy)) and (other_id := _turn_id(original)):
        return turn_id == other_id
    return gap_ns <= _SAME_COUNTS_NS and models_agree(copy.request, original.request)


def _turn_id(step: Step) -> str | None:
    return opener.turn_id if (opener := _turn_opener(step)) else None


def _turn_opener(step: Step | None) -> Step | None:
    """The nearest step, from this one upwards, that decides which turn it is in."""
    while step is not None and step.role is not Role.AGENT and step.turn_key is None:
        step = step.parent
    return step


def merge_sources(run: Run) -> None:
    """Move the telemetry's turns into the transcript's, and drop the work that they repeat."""
    pairs = find_same_work(run.traces)
    turns: dict[object, Step] = {}
    for copy, original in pairs:
        ours, theirs = _turn_opener(copy), _turn_opener(original)
        if ours and theirs:
            turns.setdefault(ours.turn_key or ours, theirs)
        if copy.request and original.request:
            # A transcript may have been written before the answer was complete.
            requests = sorted(
                (original.request, copy.request), key=lambda r: -(r.usage.output or 0)
            )
            merged = merge(requests)
            merged.emitter = original.request.emitter
            original.request, copy.role, copy.error = merged, Role.COPY, None
    repeating = {copy.span.trace_id for copy, _ in pairs}
    for trace in run.traces:
        if trace.trace_id in repeating:
            _merge_trace(trace.steps, turns)


def _merge_trace(steps: Iterable[Step], turns: dict[object, Step]) -> None:
    enclosing: dict[Step | None, Step | None] = {None: None}
    for step in steps:
        opens_turn = step.role is Role.AGENT or step.turn_key is not None
        turn = turns.get(step.turn_key or step) if opens_turn else enclosing[step.parent]
        enclosing[step] = turn
        if turn is None:
            continue
        if opens_turn:
            turn.turn_key = turn.turn_key or " ".join(turn.ref)
            step.agent, step.turn_key = turn.agent, turn.turn_key
        step.counts = None  # The calls that it adds up are no longer beneath it.
        # What came after the transcript's end had not been written down yet.
        if step.start <= turn.end:
            is_billed = step.request is not None and any(step.request.usage[:2])
            if step.role is Role.TOOL or (step.role is Role.MODEL and not is_billed):
                step.role, step.label = Role.OTHER, None
            step.error = None
