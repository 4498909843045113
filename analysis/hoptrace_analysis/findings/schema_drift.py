"""`schema_drift`: a payload unlike those that its handoff carries in healthy runs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from hoptrace_analysis.content import payloads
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

_MIN_HEALTHY_RUNS = 3
_MAX_FIELDS = 64
_RESULT = "-> "
_TYPES = {dict: "object", list: "list", str: "text", bool: "bool", int: "number", float: "number"}
# Sender, receiver, channel, and the queue, state key or message type.
Route = tuple[str, str, str, str]


def route(handoff: Handoff) -> Route:
    step = handoff.payload_step
    topic = f"{step.label or ''} {step.message.type or '' if step.message else ''}" if step else ""
    return handoff.sender, handoff.receiver, handoff.channel.value, topic.strip()


def shape(handoff: Handoff) -> str | None:
    """Its fields' paths and types, and its declared version, one to a line."""
    step = handoff.payload_step
    if step is None or not step.from_shim or handoff.channel is Channel.ORDER:
        return None
    payload = (
        payloads.output_of(step) if handoff.channel is Channel.VALUE else payloads.input_of(step)
    )
    if step.role is Role.SEND and payload.text == "null":  # The usual signal to stop.
        return None
    lines = _lines(payload, step.message.schema_version if step.message else None)
    if answer := _answer(handoff):
        lines += [_RESULT + line for line in _lines(payloads.output_of(answer), None)]
    return "\n".join(lines) or None


def _answer(handoff: Handoff) -> Step | None:
    """A call carries a payload each way."""
    turn = handoff.turn
    return turn.end_step if turn and handoff.channel is Channel.CALL and not turn.failure else None


def _lines(payload: payloads.Payload, version: object) -> list[str]:
    lines: set[str] = set()
    if payload.text is not None and not payload.is_truncated:
        value = parse_json(payload.text)
        lines = set(_fields(value, "", 0)) if isinstance(value, dict | list) else {"(whole): text"}
        if isinstance(value, dict):
            # A call's arguments are one level down, under their parameters' names.
            records = (each for each in (value, *value.values()) if isinstance(each, dict))
            version = version or next(
                filter(None, (r.get("schema_version") for r in records)), None
            )
    if version:
        lines.add(f"schema_version = {version}")
    return sorted(lines)[:_MAX_FIELDS]


def _sides(shape: str) -> tuple[set[str], set[str]]:
    """What was sent, and what came back."""
    lines = set(shape.splitlines())
    back = {line for line in lines if line.startswith(_RESULT)}
    return lines - back, {line.removeprefix(_RESULT) for line in back}


def _fields(value: Any, path: str, depth: int) -> Iterator[str]:
    if value is not None:
        yield f"{path or '(whole)'}: {_TYPES[type(value)]}"
    if isinstance(value, dict) and depth < 3:
        for name, item in list(value.items())[:_MAX_FIELDS]:
            yield from _fields(item, f"{path}.{name}".lstrip("."), depth + 1)
    elif isinstance(value, list) and value and depth < 3:
        yield from _fields(value[0], f"{path}[]", depth + 1)


def detect_schema_drift(run: Run, healthy: Mapping[Route, Counter[str]]) -> Iterator[Finding]:
    """`healthy` has, for each route, the number of other healthy runs that carried each shape."""
    reported: set[object] = set()
    for handoff in run.handoffs:
        usual = healthy.get(route(handoff))
        if not usual or usual.total() < _MIN_HEALTHY_RUNS or handoff.source is None:
            continue
        own, step = shape(handoff), handoff.payload_step
        if own is None or step is None or own in usual or (route(handoff), own) in reported:
            continue
        sent, back = _sides(own)
        usual_sent, usual_back = zip(*map(_sides, usual), strict=True)
        answer = _answer(handoff)
        if answer and back and (change := _change(back, list(usual_back))):
            reported.add((route(handoff), own))
            summary = (
                f"{handoff.receiver}'s result for {handoff.sender} is unlike that of "
                f"{usual.total():,} healthy runs: {change}"
            )
            excerpt = payloads.output_of(answer).text
            yield Finding(
                SCHEMA_DRIFT, answer, answer, summary, answer.end, is_return=True, excerpt=excerpt
            )
        if change := _change(sent, list(usual_sent)):
            reported.add((route(handoff), own))
            summary = (
                f"{handoff.sender}'s {handoff.channel} to {handoff.receiver} is unlike that of "
                f"{usual.total():,} healthy runs: {change}"
            )
            is_value = handoff.channel is Channel.VALUE
            excerpt = (payloads.output_of(step) if is_value else payloads.input_of(step)).text
            yield Finding(
                SCHEMA_DRIFT,
                step,
                handoff.source,
                summary,
                handoff.sent_ns,
                via=[handoff],
                excerpt=excerpt,
            )


def _change(own: set[str], usual: list[set[str]]) -> str | None:
    """Only what every healthy payload has can be missed. One more field harms nobody."""
    has_lists = {line.rpartition(":")[0].partition("[]")[0] for line in own if "[]" in line}
    # An empty list says nothing of its items.
    missing = {
        line
        for line in set.intersection(*usual) - own
        if "[]" not in line or line.partition("[]")[0] in has_lists
    }
    new = own - set.union(*usual)
    if not missing and not any(line.startswith("schema_version =") for line in new):
        return None
    parts = [
        f"{verb} {', '.join(f'`{line}`' for line in sorted(lines)[:4])}"
        for verb, lines in (("lacks", missing), ("has", new))
        if lines
    ]
    return "; ".join(parts)


SCHEMA_DRIFT = FindingKind(
    name="schema_drift",
    severity=Severity.HIGH,
    title="Schema drift",
    advice="Restore the missing field, or update the receiver to accept the new form.",
    detector=detect_schema_drift,
    needs_other_runs=True,
    is_bad_data=True,
)
