"""Detects `duplicate_work`, `loop` and `retry_storm`: the same work done repeatedly."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import orjson

from hoptrace_analysis.content import answers, payloads, results
from hoptrace_analysis.content.turn_payloads import last_model_call
from hoptrace_analysis.findings.answers.evidence import calls_tools, is_code
from hoptrace_analysis.findings.signatures import error_signature
from hoptrace_analysis.formatting.humanize import duration, one_line
from hoptrace_analysis.model import (
    Call,
    Channel,
    Finding,
    FindingKind,
    Handoff,
    Result,
    Role,
    Run,
    Severity,
    Step,
    Turn,
)
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.text import outcomes
from hoptrace_analysis.text.variables import mask_ids

_LOOP_ROUNDS = 3
_STORM_FAILURES = 4
_IGNORED_CHANNELS = (Channel.STATE, Channel.ENTRY)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*|[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_AGE = re.compile(r"\d (?:second|minute)s? ago\.?$")
_YEAR_2001 = 10**9  # In seconds, so any later time in any unit is larger.


def detect_duplicate_work(run: Run) -> Iterator[Finding]:
    yield from _repeated_calls(run)
    for turn in run.turns:
        yield from _repeated_code(turn)


def _repeated_calls(run: Run) -> Iterator[Finding]:
    callees = [_callee(call) for call in run.calls]
    counts = Counter(callees)
    groups: dict[tuple[object, ...], list[Call]] = defaultdict(list)
    for call, callee in zip(run.calls, callees, strict=True):
        step = call.step
        if counts[callee] < 2 or step.error is not None or step.transfers_to:
            continue
        request = payloads.input_of(step)
        if request.identity is not None and not request.is_truncated:
            # A tool that gives a new result for the same arguments is being polled, which is not
            # waste.
            answer = None if call.request else _result_identity(step)
            instructions = str(payloads.system_instructions_of(step))
            # An emitter may record only part of a prompt, but the token count is of all of it.
            tokens = call.request.usage.input if call.request else None
            # Agents that have the same prompt but ask for different things had different tools.
            asked = answers.answer_of(step).requests[:1] if call.request else ()
            key = callee, request.identity, answer, instructions, tokens, *(r.name for r in asked)
            groups[key].append(call)
    outcomes_of = Counter(key[:2] for key in groups)
    for key, (first, *repeats) in groups.items():
        is_polled = first.request is None and outcomes_of[key[:2]] > 1
        if repeats and not is_polled and not _is_retry(first, repeats):
            step = repeats[0].step
            agents = " and ".join(dict.fromkeys(c.step.turn.agent for c in (first, *repeats)))
            name = step.label or step.span.name
            summary = f"{agents} made the same call {len(repeats) + 1} times: {name}"
            evidence = [call.step for call in (first, *repeats)]
            yield Finding(
                DUPLICATE_WORK,
                step,
                _asked_by(step),
                summary,
                step.start,
                evidence=evidence,
                wasted_calls=repeats,
                signature=f"repeats a call to {'its model' if first.request else mask_ids(name)}",
            )


def _result_identity(tool: Step) -> str | None:
    """A browser may add to a page how long ago it was last opened, which is no news."""
    output = payloads.output_of(tool)
    text = output.text or ""
    return output.identity if output.is_truncated or not text else _without_ages(text)


def _without_ages(text: str) -> str:
    if " ago" not in text or "\n" not in text:
        return text
    return "\n".join(line for line in text.split("\n") if not _AGE.search(line))


def _repeated_code(turn: Turn) -> Iterator[Finding]:
    """Code that was run again with the same output. If it calls tools, those are the repeats."""
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in turn.results:
        if is_code(result) and result.text and not result.error and not calls_tools(result.step):
            groups[answers.source_in(result.request)].append(result)
    for code, (first, *repeats) in groups.items():
        if repeats and all(each.text == first.text for each in repeats):
            step, asking = repeats[0].step, {each.asked_by for each in repeats}
            yield Finding(
                DUPLICATE_WORK,
                step,
                repeats[0].asked_by or step,
                f"{turn.agent} ran the same code {len(repeats) + 1} times: {one_line(code, 100)}",
                step.start,
                evidence=[each.step for each in (first, *repeats)],
                excerpt=code,
                wasted_calls=[call for call in turn.calls if call.step in asking],
                signature="runs the same code again",
            )


def _is_retry(first: Call, repeats: list[Call]) -> bool:
    """Whether a tool reported a failure, and was tried just once more."""
    if first.request is not None or len(repeats) > 1:
        return False
    failure = outcomes.read_failure(payloads.output_of(first.step).text or "")
    return failure is not None and not failure.is_empty


def _asked_by(step: Step) -> Step:
    """The model call that asked for a tool call, or else the step itself."""
    is_tool = step.role is Role.TOOL
    return (is_tool and results.request_behind(step.turn, step.start, step.label)) or step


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
                first if outcomes.is_outage(first.error) else _asked_by(first),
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

DUPLICATE_WORK = FindingKind(
    name="duplicate_work",
    severity=Severity.WASTE,
    title="Duplicate work",
    advice="Cache the result, or pass it on to the agent that repeats the call.",
    detector=detect_duplicate_work,
)
