"""Decodes OTLP's JSON encoding.

Protobuf's own JSON parser would read the hex ids as base64 without complaint, and is ten times
slower. This one also takes what that mapping writes: base64 ids, named enums, snake_case keys.
"""

import base64
import json
import re
from typing import Any

import orjson

from hoptrace_analysis.spans import Span
from hoptrace_collector.otlp.decoded import (
    MAX_NESTING,
    RARE_FIELDS,
    BadSpanError,
    Decoded,
    NotOtlpError,
    finite,
)

_KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
_STATUSES = ("UNSET", "OK", "ERROR")
_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]*)")
_MALFORMED = (TypeError, ValueError, AttributeError, KeyError, OverflowError)


def camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


RARE_KEYS = {name: camel(name) for name in RARE_FIELDS}


def parse(text: bytes | str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        # Python writes a bare NaN, and a string cut in JavaScript may end in half a character.
        return repaired(json.loads(text))
    except RecursionError:
        raise NotOtlpError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise NotOtlpError(f"not valid JSON ({error})") from None


def repaired(document: Any) -> Any:
    """The same, with any half of a surrogate pair replaced."""
    return json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def decode(body: bytes) -> Decoded:
    return from_document(parse(body))


def from_document(document: Any) -> Decoded:
    decoded = Decoded()
    try:
        if "resource_spans" in document:
            document = _camel_cased(document)
        for by_resource in _list(document, "resourceSpans"):
            resource = _attributes(by_resource.get("resource") or {})
            legacy = _list(by_resource, "instrumentationLibrarySpans")
            for by_scope in _list(by_resource, "scopeSpans") + legacy:
                _read_scope(by_scope, resource, decoded)
    except (*_MALFORMED, RecursionError) as error:
        raise NotOtlpError(f"not an OTLP JSON request ({_cause(error)})") from None
    return decoded


def _read_scope(by_scope: Any, resource: dict[str, Any], decoded: Decoded) -> None:
    scope = by_scope.get("scope") or by_scope.get("instrumentationLibrary") or {}
    shared = {"scope_version": scope.get("version"), "scope_attributes": _attributes(scope)}
    shared = {name: value for name, value in shared.items() if value}
    for span in _list(by_scope, "spans"):
        try:
            decoded.keep(_span(span, _text(scope, "name"), resource, shared))
        except _MALFORMED as error:
            decoded.reject(span.get("name") if isinstance(span, dict) else span, _cause(error))


def _cause(error: Exception) -> str:
    if isinstance(error, ValueError):
        return str(error)[:200]
    return "a field has the wrong type or is missing"


def _span(span: Any, scope: str, resource: dict[str, Any], extra: dict[str, Any]) -> Span:
    status = span.get("status") or {}
    rare = {
        name: _text(span, key) if name == "trace_state" else _integer(span[key])
        for name, key in RARE_KEYS.items()
        if span.get(key)
    }
    return Span(
        _id(span.get("traceId"), 16),
        _id(span.get("spanId"), 8),
        _id(span.get("parentSpanId"), 8) or None,
        _text(span, "name"),
        _integer(span.get("startTimeUnixNano")),
        _integer(span.get("endTimeUnixNano")),
        _enum(span.get("kind"), _KINDS),
        _enum(status.get("code"), _STATUSES),
        _text(status, "message") or None,
        scope,
        _attributes(span),
        [
            {
                "name": _text(event, "name"),
                "time_ns": _integer(event.get("timeUnixNano")),
                "attributes": _attributes(event),
            }
            for event in _list(span, "events")
        ],
        [
            {
                "trace_id": _id(link.get("traceId"), 16),
                "span_id": _id(link.get("spanId"), 8),
                "attributes": _attributes(link),
            }
            for link in _list(span, "links")
        ],
        resource,
        extra | rare if rare else extra,
    )


def _list(holder: Any, key: str) -> list[Any]:
    items = holder.get(key)
    if items is not None and not isinstance(items, list):
        raise BadSpanError(f"{key} is not a list")
    return items or []


def _text(holder: Any, key: str) -> str:
    text = holder.get(key)
    if text is not None and not isinstance(text, str):
        raise BadSpanError(f"{key} is not a string")
    return text or ""


def _id(text: Any, size: int) -> str:
    if not text:
        return ""
    if digits := _HEX.fullmatch(text):
        # Zipkin and Jaeger have trace ids of 64 bits, which OTLP pads.
        is_short = size == 16 and len(digits[1]) == 16
        return digits[1].lower().rjust(32, "0") if is_short else digits[1].lower()
    try:
        return base64.b64decode(text, altchars=b"-_").hex()
    except ValueError:
        raise BadSpanError(f"the id {text[:40]!r} is neither hex nor base64") from None


def _integer(value: Any) -> int:
    try:
        number = int(value or 0)
    except ValueError:
        raise BadSpanError(f"{str(value)[:40]!r} is not a whole number") from None
    if not -(2**63) <= number < 2**64:
        raise BadSpanError(f"{str(value)[:40]} does not fit in 64 bits")
    return number


def _enum(value: Any, names: tuple[str, ...]) -> int:
    if isinstance(value, str) and not value.isdecimal():
        name = value.upper().rpartition("_")[2]
        return names.index(name) if name in names else 0
    return _integer(value)


def _attributes(holder: Any, key: str = "attributes", depth: int = 0) -> dict[str, Any]:
    return {_text(pair, "key"): _value(pair.get("value"), depth) for pair in _list(holder, key)}


def _value(value: Any, depth: int) -> Any:
    if not value:
        return None
    if type(text := value.get("stringValue")) is str:
        return text
    if depth > MAX_NESTING:
        raise BadSpanError(f"an attribute is nested more than {MAX_NESTING} deep")
    kind, held = next(((k, v) for k, v in value.items() if v is not None), (None, None))
    match kind:
        case "intValue":
            try:
                return _integer(held)
            except (BadSpanError, OverflowError):
                return str(held)
        case "doubleValue":
            return finite(float(held or 0))
        case "boolValue":
            return held in (True, "true")
        case "arrayValue":
            return [_value(item, depth + 1) for item in _list(held, "values")]
        case "kvlistValue":
            return _attributes(held, "values", depth + 1)
        case "stringValue" | "bytesValue":
            return str(held)
    return None


def _camel_cased(value: Any) -> Any:
    if isinstance(value, dict):
        return {camel(key): _camel_cased(item) for key, item in value.items()}
    return [_camel_cased(item) for item in value] if isinstance(value, list) else value
