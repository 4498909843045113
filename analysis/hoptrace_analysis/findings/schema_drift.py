"""Detects `schema_drift`: a payload whose fields differ from those in healthy runs."""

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
_RESULT_PREFIX = "-> "
_TYPES = {dict: "object", list: "list", str: "text", bool: "bool", int: "number", float: "number"}
# Sender, receiver, channel, and the queue, state key or message type.
Route = tuple[str, str, str, str]


def route(handoff: Handoff) -> Route:
    step = handoff.payload_step
    topic = f"{step.label or ''} {step.message.type or '' if step.message else ''}" if step else ""
    return handoff.sender, handoff.receiver, handoff.channel.value, topic.strip()


def shape(handoff: Handoff) -> str | None:
    """The payload's field paths and types, and its declared version, one per line."""
    step = handoff.payload_step
    if step is None or not step.from_shim or handoff.channel is Channel.ORDER:
        return None
    payload = (
        payloads.output_of(step) if handoff.channel is Channel.VALUE else payloads.input_of(step)
    )
    if step.role is Role.SEND and payload.text == "null":  # The usual signal to stop.
        return None
    lines = _shape_lines(payload, step.message.schema_version if step.message else None)
    if result_step := _result_step(handoff):
        lines += [
            _RESULT_PREFIX + line for line in _shape_lines(payloads.output_of(result_step), None)
        ]
    return "\n".join(lines) or None


def _result_step(handoff: Handoff) -> Step | None:
    """The step with a call's return value, which is checked as well as its arguments."""
    turn = handoff.turn
    return turn.end_step if turn and handoff.channel is Channel.CALL and not turn.failure else None


def _shape_lines(payload: payloads.Payload, version: object) -> list[str]:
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


def _split_shape(shape: str) -> tuple[set[str], set[str]]:
    """Split a shape into the lines for the payload and those for the return value."""
    lines = set(shape.splitlines())
    returned = {line for line in lines if line.startswith(_RESULT_PREFIX)}
    return lines - returned, {line.removeprefix(_RESULT_PREFIX) for line in returned}


def _fields(value: Any, path: str, depth: int) -> Iterator[str]:
    if value is not None:
        yield f"{path or '(whole)'}: {_TYPES[type(value)]}"
    if isinstance(value, dict) and depth < 3:
        for name, item in list(value.items())[:_MAX_FIELDS]:
            yield from _fields(item, f"{path}.{name}".lstrip("."), depth + 1)
    elif isinstance(value, list) and value and depth < 3:
        yield from _fields(value[0], f"{path}[]", depth + 1)


def detect_schema_drift(run: Run, healthy: Mapping[Route, Counter[str]]) -> Iterator[Finding]:
    """`healthy` counts, for each route, the other healthy runs that had each shape."""
    reported: set[object] = set()
    for handoff in run.handoffs:
        usual = healthy.get(route(handoff))
        if not usual or usual.total() < _MIN_HEALTHY_RUNS or handoff.source is None:
            continue
        current, step = shape(handoff), handoff.payload_step
        if (
            current is None
            or step is None
            or current in usual
            or (route(handoff), current) in reported
        ):
            continue
        sent, returned = _split_shape(current)
        usual_sent, usual_returned = zip(*map(_split_shape, usual), strict=True)
        result_step = _result_step(handoff)
        if (
            result_step
            and returned
            and (change := _describe_change(returned, list(usual_returned)))
        ):
            reported.add((route(handoff), current))
            summary = (
                f"{handoff.receiver}'s result for {handoff.sender} differs from that of "
                f"{usual.total():,} healthy runs: {change}"
            )
            excerpt = payloads.output_of(result_step).text
            yield Finding(
                SCHEMA_DRIFT,
                result_step,
                result_step,
                summary,
                result_step.end,
                is_return=True,
                excerpt=excerpt,
            )
        if change := _describe_change(sent, list(usual_sent)):
            reported.add((route(handoff), current))
            summary = (
                f"{handoff.sender}'s {handoff.channel} to {handoff.receiver} differs from that of "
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


def _describe_change(current: set[str], usual: list[set[str]]) -> str | None:
    """A field is missing only if every healthy payload has it. An extra field is harmless."""
    has_lists = {line.rpartition(":")[0].partition("[]")[0] for line in current if "[]" in line}
    # An empty list says nothing about its items.
    missing = {
        line
        for line in set.intersection(*usual) - current
        if "[]" not in line or line.partition("[]")[0] in has_lists
    }
    new = current - set.union(*usual)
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
