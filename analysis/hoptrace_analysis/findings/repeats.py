"""`duplicate_work`, `loop` and `retry_storm`: the same thing, again."""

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
_DATA = (Channel.STATE, Channel.ENTRY)
# Fields that change each time round, whether or not anything is achieved.
_COUNTERS = frozenset(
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
    kinds = [_kind(call) for call in run.calls]
    counts = Counter(kinds)
    alike: dict[object, list[Call]] = defaultdict(list)
    for call, kind in zip(run.calls, kinds, strict=True):
        step = call.step
        if counts[kind] < 2 or step.error is not None or step.transfers_to:
            continue
        asked = payloads.input_of(step)
        if asked.identity is not None and not asked.is_truncated:
            # A tool that gives a new answer to the same question is being polled.
            answer = None if call.request else payloads.output_of(step).identity
            instructions = str(step.span.attributes.get("gen_ai.system_instructions"))
            alike[kind, asked.identity, answer, instructions].append(call)
    for first, *again in alike.values():
        if again:
            step = again[0].step
            agents = " and ".join(dict.fromkeys(c.step.turn.agent for c in (first, *again)))
            summary = f"{agents} made the same call {len(again) + 1} times: {step.span.name}"
            evidence = [call.step for call in (first, *again)]
            yield Finding(
                DUPLICATE_WORK,
                step,
                step,
                summary,
                step.start,
                evidence=evidence,
                wasted_calls=again,
            )


def _kind(call: Call) -> object:
    return (
        call.step.label
        if call.request is None
        else (call.request.request_model or call.request.response_model,)
    )


def detect_loops(run: Run) -> Iterator[Finding]:
    """A supervisor may rightly visit a worker many times. In a loop, what passes never changes."""
    passes = [h for h in run.handoffs if h.turn is not None and h.channel not in _DATA]
    if len(passes) < _LOOP_ROUNDS:
        return
    rows = Counter(handoff.key for handoff in passes)
    alike: dict[object, list[Handoff]] = defaultdict(list)
    for handoff in passes:
        if rows[handoff.key] >= _LOOP_ROUNDS and (substance := _substance(handoff)) is not None:
            alike[handoff.key, substance].append(handoff)
    reported: set[str] = set()
    for same in alike.values():
        first, second = same[0], same[min(1, len(same) - 1)]
        if len(same) < _LOOP_ROUNDS or first.sender in reported or second.source is None:
            continue
        if (circle := _circle(same, passes)) is None:
            continue
        reported.update(circle)
        summary = f"{' → '.join(circle)} passed the same work round {len(same)} times"
        wastes = [
            call
            for call in run.calls
            if call.step.turn.agent in circle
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


def _substance(handoff: Handoff) -> object:
    """What was passed, and for a call what came of it. None if that is unknown."""
    turn, carrier = handoff.turn, handoff.payload_step
    if turn is None or turn.end_step is None or turn.failure is not None:
        return None
    if carrier is not None and carrier.role is Role.SEND:
        return _without_counters(payloads.input_of(carrier).identity)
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
        value = only  # A call's one argument, under its parameter's name.
    rest = {name: item for name, item in value.items() if name not in _COUNTERS}
    return (
        orjson.dumps(rest) if any(isinstance(v, str | dict | list) for v in rest.values()) else text
    )


def _circle(same: list[Handoff], passes: list[Handoff]) -> list[str] | None:
    """The agents by which the work came back between each of the first sendings and the next."""
    first = same[0]
    if first.channel is Channel.CALL:
        in_turn = all(a.turn and b.turn and a.turn.end <= b.turn.start for a, b in pairwise(same))
        return [first.sender, first.receiver] if in_turn else None
    circle = None
    for before, after in pairwise(same[:_LOOP_ROUNDS]):
        routes = {first.receiver: [first.sender, first.receiver]}
        for h in passes:
            if (
                h is not before
                and before.received_ns <= h.sent_ns <= after.sent_ns
                and h.sender in routes
            ):
                routes.setdefault(h.receiver, [*routes[h.sender], h.receiver])
        if (circle := routes.get(first.sender)) is None:
            return None
    return circle


def detect_retry_storms(run: Run) -> Iterator[Finding]:
    attempts: dict[object, list[Step]] = defaultdict(list)
    for origin in run.errors:
        asked = payloads.input_of(origin).identity if origin.role is not Role.MODEL else None
        attempts[origin.turn.agent, origin.span.name, asked].append(origin)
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
