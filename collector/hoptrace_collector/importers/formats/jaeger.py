"""Jaeger's JSON, from its query API or its UI. This undoes OpenTelemetry's mapping to Jaeger."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from hoptrace_analysis.model.span import STATUS_ERROR, Kind, Span
from hoptrace_collector.importers.formats import values
from hoptrace_collector.importers.parts import Problem
from hoptrace_collector.otlp.decoded import BadSpanError, Decoded

# Where an id that is not hex is kept.
ORIGINAL_TRACE_ID = "jaeger.trace_id"
ORIGINAL_SPAN_ID = "jaeger.span_id"
# Jaeger writes lower case, and once left out leading zeros. A short `A` is a name, not a number.
_HEX = re.compile(r"[0-9a-f]+|(?:[0-9a-fA-F]{16})+")
_NUMBERS = {"int64": int, "float64": float}


def decode(trace: dict[str, Any]) -> Decoded:
    resources: dict[Any, dict[str, Any]] = {}

    def convert(span: Any) -> Span:
        if span.get("process"):
            return _span(span, trace, _resource(span["process"]))
        key = span.get("processID")
        if key not in resources:
            resources[key] = _resource((trace.get("processes") or {}).get(key) or {})
        return _span(span, trace, resources[key])

    return values.decode_each(trace["spans"], "operationName", convert)


def errors(reply: dict[str, Any]) -> Iterator[Problem]:
    match reply.get("errors"):
        case [{"msg": str(message)}, *_]:
            yield Problem(f"Jaeger answered {message[:200]!r}; fetch the trace again")


def _span(span: Any, trace: dict[str, Any], resource: dict[str, Any]) -> Span:
    tags = _tags(span.get("tags"))
    trace_name, span_name = span.get("traceID") or trace.get("traceID"), span.get("spanID")
    trace_id = _id(trace_name, 32)
    for key, name, size in ((ORIGINAL_TRACE_ID, trace_name, 32), (ORIGINAL_SPAN_ID, span_name, 16)):
        if name and not _is_hex(name, size):
            tags[key] = name
    parent, links = _relatives(span, trace_id)
    start = _time(span["startTime"])
    kind = values.kind(tags.pop("span.kind", None), Kind.INTERNAL)
    status, message = _take_status(tags)
    scope = _take(tags, "otel.scope.name", "otel.library.name")
    extra = {
        "scope_version": _take(tags, "otel.scope.version", "otel.library.version"),
        "trace_state": _take(tags, "w3c.tracestate"),
    }
    return Span(
        trace_id,
        _id(span_name, 16),
        parent,
        str(span.get("operationName") or ""),
        start,
        # An end of 0 would say that the span has only started.
        max(start + _time(span.get("duration") or 0), 1),
        kind,
        status,
        message or None,
        scope,
        tags,
        [_event(log) for log in span.get("logs") or ()],
        links,
        resource,
        {name: value for name, value in extra.items() if value} | _take_dropped(tags),
    )


def _relatives(span: Any, trace_id: str) -> tuple[str | None, list[dict[str, Any]]]:
    """The parent is the first CHILD_OF in the same trace. Every other reference is a link."""
    parent = _id(span.get("parentSpanID"), 16).replace("0" * 16, "")
    links: list[dict[str, Any]] = []
    for reference in span.get("references") or ():
        trace = _id(reference.get("traceID"), 32) or trace_id
        target = _id(reference.get("spanID"), 16)
        is_child = reference.get("refType", "CHILD_OF") == "CHILD_OF" and trace == trace_id
        if is_child and parent in ("", target):
            parent = target
        elif target:
            links.append({"trace_id": trace, "span_id": target, "attributes": {}})
    # As in Jaeger, a span with no parent hangs under the one that it follows from.
    followed = (link["span_id"] for link in links if link["trace_id"] == trace_id)
    return parent or next(followed, None), links


def _take_status(tags: dict[str, Any]) -> tuple[int, str]:
    status = values.STATUSES.get(_take(tags, "otel.status_code").upper(), 0)
    message = _take(tags, "otel.status_description")
    error = str(tags.get("error") or "").lower()
    if error == "true":
        del tags["error"]  # Any other value says more than the status does, and stays.
    return status or (0 if error in ("", "false", "0") else STATUS_ERROR), message


def _take_dropped(tags: dict[str, Any]) -> dict[str, int]:
    names = (f"dropped_{part}_count" for part in ("attributes", "events", "links"))
    counts = {name: _take(tags, f"otel.{name}") for name in names}
    return {name: int(count[:18]) for name, count in counts.items() if count.isdecimal()}


def _take(tags: dict[str, Any], *keys: str) -> str:
    """Removes them all, and gives the first that has a value."""
    found = [tags.pop(key, None) for key in keys]
    return next((str(value) for value in found if value), "")


def _event(log: Any) -> dict[str, Any]:
    fields = _tags(log.get("fields"))
    name = _take(fields, "event") or "log"
    return {"name": name, "time_ns": _time(log.get("timestamp") or 0), "attributes": fields}


def _resource(process: Any) -> dict[str, Any]:
    name = process.get("serviceName")
    return ({"service.name": str(name)} if name else {}) | _tags(process.get("tags"))


def _tags(tags: Any) -> dict[str, Any]:
    return {str(tag["key"]): _value(tag) for tag in tags or ()}


def _value(tag: Any) -> Any:
    value, kind = tag.get("value"), str(tag.get("type")).lower()
    # Jaeger quotes the numbers that JavaScript would round, and some writers quote every value.
    if isinstance(value, str) and kind == "bool":
        return value.lower() == "true"
    if kind in _NUMBERS and (isinstance(value, str) or kind == "float64"):
        with suppress(ValueError, TypeError, OverflowError):
            value = _NUMBERS[kind](value)
    return values.plain(value)


def _time(microseconds: Any) -> int:
    try:
        exact = microseconds if type(microseconds) is int else Decimal(str(float(microseconds)))
        return values.nanoseconds(int(exact * 1000))
    except (ValueError, OverflowError):
        raise BadSpanError(f"{str(microseconds)[:40]!r} is not a time in microseconds") from None


def _is_hex(name: str, size: int) -> bool:
    return len(name) <= size and _HEX.fullmatch(name) is not None


def _id(name: str | None, size: int) -> str:
    if not name:
        return ""
    if _is_hex(name, size):
        return name.lower().rjust(size, "0")
    return hashlib.sha256(name.encode()).hexdigest()[:size]
