"""Detects `duplicate_work`, `loop` and `retry_storm`: the same work done repeatedly."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

import orjson

from hoptrace_analysis.content import payloads
from hoptrace_analysis.findings.payloads import last_model_call
from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import (
    Call,
    Channel,
    Finding,
    FindingKind,
    Handoff,
    Role,
    Run,
    Severity,
    Step,
)
from hoptrace_analysis.model.attributes import parse_json

_LOOP_ROUNDS = 3
_STORM_FAILURES = 4
_IGNORED_CHANNELS = (Channel.STATE, Channel.ENTRY)
# Fields that change in every round, even when no progress is made.
_COUNTER_FIELDS = frozenset(
    (
        "round",
        "attempt",
        "iteration",
        "turn",
        "hop",
        "hops",
        "id",
        "message_id",
        "reply_to",
        "timestamp",
    )
)


def detect_duplicate_work(run: Run) -> Iterator[Finding]:
    callees = [_callee(call) for call in run.calls]
    counts = Counter(callees)
    groups: dict[object, list[Call]] = defaultdict(list)
    for call, callee in zip(run.calls, callees, strict=True):
        step = call.step
        if counts[callee] < 2 or step.error is not None or step.transfers_to:
            continue
        request = payloads.input_of(step)
        if request.identity is not None and not request.is_truncated:
            # A tool that gives a new result for the same arguments is being polled, which is not
            # waste.
            answer = None if call.request else payloads.output_of(step).identity
            instructions = str(payloads.system_instructions_of(step))
            groups[callee, request.identity, answer, instructions].append(call)
    for first, *repeats in groups.values():
        if repeats:
            step = repeats[0].step
            agents = " and ".join(dict.fromkeys(c.step.turn.agent for c in (first, *repeats)))
            summary = f"{agents} made the same call {len(repeats) + 1} times: {step.span.name}"
            evidence = [call.step for call in (first, *repeats)]
            yield Finding(
                DUPLICATE_WORK,
                step,
                step,
                summary,
                step.start,
                evidence=evidence,
                wasted_calls=repeats,
            )


def _callee(call: Call) -> object:
    return (
        call.step.label
        if call.request is None
        else (call.request.request_model or call.request.response_model,)
    )


def detect_loops(run: Run) -> Iterator[Finding]:
    """A supervisor may rightly call a worker many times. In a loop, the payload never changes."""
    handoffs = [
        h for h in run.handoffs if h.turn is not None and h.channel not in _IGNORED_CHANNELS
    ]
    if len(handoffs) < _LOOP_ROUNDS:
        return
    counts = Counter(handoff.key for handoff in handoffs)
    groups: dict[object, list[Handoff]] = defaultdict(list)
    for handoff in handoffs:
        if (
            counts[handoff.key] >= _LOOP_ROUNDS
            and (content := _handoff_content(handoff)) is not None
        ):
            groups[handoff.key, content].append(handoff)
    reported: set[str] = set()
    for same in groups.values():
        first, second = same[0], same[min(1, len(same) - 1)]
        if len(same) < _LOOP_ROUNDS or first.sender in reported or second.source is None:
            continue
        if (cycle := _find_cycle(same, handoffs)) is None:
            continue
        reported.update(cycle)
        summary = f"{' → '.join(cycle)} passed the same work around {len(same)} times"
        wastes = [
            call
            for call in run.calls
            if call.step.turn.agent in cycle
            and second.sent_ns <= call.step.start <= (same[-1].turn or run).end
        ]
        evidence = [h.payload_step or h.source for h in same if h.source]
        yield Finding(
            LOOP,
            second.source,
            second.source,
            summary,
            second.sent_ns,
            evidence=evidence,
            wasted_calls=wastes,
        )


def _handoff_content(handoff: Handoff) -> object:
    """The payload, and for a call also its result. None if that is unknown."""
    turn, payload_step = handoff.turn, handoff.payload_step
    if turn is None or turn.end_step is None or turn.failure is not None:
        return None
    if payload_step is not None and payload_step.role is Role.SEND:
        return _without_counters(payloads.input_of(payload_step).identity)
    if turn.end_step.from_shim:
        answer = _without_counters(payloads.output_of(turn.end_step).identity)
        return answer and (_without_counters(payloads.input_of(turn.end_step).identity), answer)
    call = last_model_call(turn, turn.end)
    return payloads.answer_of(call).text if call else None


def _without_counters(text: str | None) -> str | bytes | None:
    value = parse_json(text)
    if not isinstance(value, dict):
        return text
    if len(value) == 1 and isinstance(only := next(iter(value.values())), dict):
        value = only  # A call's only argument, recorded under its parameter name.
    rest = {name: item for name, item in value.items() if name not in _COUNTER_FIELDS}
    return (
        orjson.dumps(rest) if any(isinstance(v, str | dict | list) for v in rest.values()) else text
    )


def _find_cycle(same: list[Handoff], handoffs: list[Handoff]) -> list[str] | None:
    """The agents that the work passed through between each of the first sends and the next."""
    first = same[0]
    if first.channel is Channel.CALL:
        is_sequential = all(
            a.turn and b.turn and a.turn.end <= b.turn.start for a, b in pairwise(same)
        )
        return [first.sender, first.receiver] if is_sequential else None
    cycle = None
    for before, after in pairwise(same[:_LOOP_ROUNDS]):
        routes = {first.receiver: [first.sender, first.receiver]}
        for h in handoffs:
            if (
                h is not before
                and before.received_ns <= h.sent_ns <= after.sent_ns
                and h.sender in routes
            ):
                routes.setdefault(h.receiver, [*routes[h.sender], h.receiver])
        if (cycle := routes.get(first.sender)) is None:
            return None
    return cycle


def detect_retry_storms(run: Run) -> Iterator[Finding]:
    attempts: dict[object, list[Step]] = defaultdict(list)
    for origin in run.errors:
        request = payloads.input_of(origin).identity if origin.role is not Role.MODEL else None
        attempts[origin.turn.agent, origin.span.name, request].append(origin)
    for failed in attempts.values():
        if len(failed) >= _STORM_FAILURES:
            first, steps = failed[0], set(failed)
            turns = {step.turn for step in failed if step.role is Role.AGENT}
            seconds = (failed[-1].end - first.start) / 1e9
            times = f"{len(failed)} times in {duration(seconds)}"
            summary = f"{first.span.name} failed {times} in {first.turn.agent}: {first.error}"
            wastes = [call for call in run.calls if call.step in steps or call.step.turn in turns]
            yield Finding(
                RETRY_STORM,
                first,
                first,
                summary,
                first.end,
                evidence=failed,
                wasted_calls=wastes,
            )


LOOP = FindingKind(
    name="loop",
    severity=Severity.MEDIUM,
    title="Loop",
    advice="Limit the number of rounds, or stop when a round changes nothing.",
    detector=detect_loops,
    is_repetition=True,
)

RETRY_STORM = FindingKind(
    name="retry_storm",
    severity=Severity.MEDIUM,
    title="Retry storm",
    advice="Limit the retries and back off between them. Do not retry what cannot succeed.",
    detector=detect_retry_storms,
    is_repetition=True,
)

DUPLICATE_WORK = FindingKind(
    name="duplicate_work",
    severity=Severity.WASTE,
    title="Duplicate work",
    advice="Cache the result, or pass it on to the agent that repeats the call.",
    detector=detect_duplicate_work,
)
