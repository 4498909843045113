"""Detects `loop` and `retry_storm`: the same work done repeatedly."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import orjson

from hoptrace_analysis.content import payloads
from hoptrace_analysis.content.turn_payloads import last_model_call
from hoptrace_analysis.findings.duplicates import asked_by
from hoptrace_analysis.findings.signatures import error_signature
from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import (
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
from hoptrace_analysis.text import outcomes

_LOOP_ROUNDS = 3
_STORM_FAILURES = 4
_IGNORED_CHANNELS = (Channel.STATE, Channel.ENTRY)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*|[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_YEAR_2001 = 10**9  # In seconds, so any later time in any unit is larger.


def detect_loops(run: Run) -> Iterator[Finding]:
    """A supervisor may rightly call a worker many times. In a loop, the payload never changes."""
    handoffs = [
        h for h in run.handoffs if h.turn is not None and h.channel not in _IGNORED_CHANNELS
    ]
    if len(handoffs) < _LOOP_ROUNDS:
        return
    routes: dict[object, list[Handoff]] = defaultdict(list)
    for handoff in handoffs:
        routes[handoff.key].append(handoff)
    groups: dict[object, list[Handoff]] = defaultdict(list)
    for route in (route for route in routes.values() if len(route) >= _LOOP_ROUNDS):
        known = [(h, content) for h in route if (content := _handoff_content(h)) is not None]
        sides: Iterable[Sequence[object]] = zip(*(content for _, content in known), strict=True)
        if _was_redone([handoff for handoff, _ in known]):
            sides = map(_without_counters, sides)
        for (handoff, _), content in zip(known, zip(*sides, strict=True), strict=True):
            groups[handoff.key, content].append(handoff)
    reported: set[str] = set()
    for same in sorted(groups.values(), key=lambda same: same[0].sent_ns):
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
            signature=f"the same work goes round {', '.join(sorted(set(cycle)))}",
        )


def _handoff_content(handoff: Handoff) -> tuple[str | None, str | None] | None:
    """The payload, and for a call also its result. None if that is unknown."""
    turn, payload_step = handoff.turn, handoff.payload_step
    if turn is None or turn.end_step is None or turn.failure is not None:
        return None
    if payload_step is not None and payload_step.role is Role.SEND:
        sent = payloads.input_of(payload_step).identity
        return None if sent is None else (sent, None)
    if turn.end_step.from_shim:
        result = payloads.output_of(turn.end_step).identity
        return (payloads.input_of(turn.end_step).identity, result) if result else None
    call = last_model_call(turn, turn.end)
    answer = payloads.answer_of(call).text if call else None
    return None if answer is None else (None, answer)


def _was_redone(route: list[Handoff]) -> bool:
    """Whether the sender's model worked again before each handoff, and said nothing new.

    Only then is a number that counts up a round. Otherwise it names the next item of a list.
    """
    calls = [h.source and last_model_call(h.source.turn, h.sent_ns) for h in route]
    said = {payloads.answer_of(call).text for call in calls if call}
    return all(calls) and len(set(calls)) == len(calls) and len(said) <= len(calls) // 2


def _without_counters(texts: Sequence[object]) -> Sequence[object]:
    """One route's payloads, without the fields that only count or stamp them."""
    records = [parse_json(text) for text in texts]
    if not all(isinstance(record, dict) for record in records):
        return texts
    if all(
        len(record) == 1 and isinstance(next(iter(record.values())), dict) for record in records
    ):
        # A call's only argument is recorded under its parameter's name.
        records = [next(iter(record.values())) for record in records]
    counters = {name for name in records[0] if _is_counter([r.get(name) for r in records])}
    rests = [{k: v for k, v in record.items() if k not in counters} for record in records]
    has_work = any(isinstance(v, str | dict | list) for v in rests[0].values())
    return list(map(orjson.dumps, rests)) if has_work else texts


def _is_counter(values: list[Any]) -> bool:
    if all(isinstance(value, str) and _STAMP.fullmatch(value) for value in values):
        return True
    if not all(type(value) in (int, float) for value in values):
        return False
    steps = {later - earlier for earlier, later in pairwise(values)}
    return min(values) > _YEAR_2001 or (values[0] <= 2 and steps in ({1}, {2}))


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
        if origin.role is Role.OTHER and "CancelledError" in (origin.error or ""):
            continue  # A framework that polls a queue cancels each wait.
        request = payloads.input_of(origin).identity if origin.role is not Role.MODEL else None
        attempts[origin.turn.agent, origin.span.name, request].append(origin)
    for failed in attempts.values():
        if len(failed) >= _STORM_FAILURES and not _follows_new_work(failed, run):
            first, steps = failed[0], set(failed)
            turns = {step.turn for step in failed if step.role is Role.AGENT}
            seconds = (failed[-1].end - first.start) / 1e9
            times = f"{len(failed)} times in {duration(seconds)}"
            summary = f"{first.span.name} failed {times} in {first.turn.agent}: {first.error}"
            wastes = [call for call in run.calls if call.step in steps or call.step.turn in turns]
            yield Finding(
                RETRY_STORM,
                first,
                first if outcomes.is_outage(first.error) else asked_by(first),
                summary,
                first.end,
                evidence=failed,
                signature=error_signature(first),
                wasted_calls=wastes,
            )


def _follows_new_work(failed: list[Step], run: Run) -> bool:
    """Whether the agent did something new before each attempt, such as an edit before a test."""
    if any(step.role is not Role.TOOL or outcomes.is_outage(step.error) for step in failed):
        return False
    first_uses: dict[object, int] = {}
    for step in (call.step for call in run.calls if call.request is None):
        is_other = step.turn.agent == failed[0].turn.agent and step.label != failed[0].label
        if is_other and step.error is None and (request := payloads.input_of(step).identity):
            first_uses.setdefault((step.label, request), step.start)
    # The number of attempts before each piece of new work.
    starts = sorted(step.start for step in failed)
    return {bisect_left(starts, at) for at in first_uses.values()} >= set(range(1, len(starts)))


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
