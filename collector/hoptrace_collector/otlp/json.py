"""Decodes OTLP's JSON encoding.

Protobuf's own JSON parser would read the hex ids as base64 without complaint, and is ten times
slower. This one also takes what that mapping writes: base64 ids, named enums, snake_case keys.
"""

import base64
import json
import math
import re
from typing import Any

import orjson

from hoptrace_analysis.model.span import Span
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
MALFORMED = (TypeError, ValueError, AttributeError, KeyError, OverflowError)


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


def decode(body: bytes, most_records: float = math.inf) -> Decoded:
    return from_document(parse(body), most_records)


def from_document(document: Any, most_records: float = math.inf) -> Decoded:
    decoded = Decoded(most_records=most_records)
    try:
        if "resource_spans" in document:
            document = camel_cased(document)
        for by_resource in list_at(document, "resourceSpans"):
            resource = attributes_of(by_resource.get("resource") or {})
            legacy = list_at(by_resource, "instrumentationLibrarySpans")
            for by_scope in list_at(by_resource, "scopeSpans") + legacy:
                _read_scope(by_scope, resource, decoded)
    except (*MALFORMED, RecursionError) as error:
        raise NotOtlpError(f"not an OTLP JSON request ({_cause(error)})") from None
    return decoded


def _read_scope(by_scope: Any, resource: dict[str, Any], decoded: Decoded) -> None:
    scope = by_scope.get("scope") or by_scope.get("instrumentationLibrary") or {}
    shared = {"scope_version": scope.get("version"), "scope_attributes": attributes_of(scope)}
    shared = {name: value for name, value in shared.items() if value}
    decoded.expect(len(spans := list_at(by_scope, "spans")))
    for span in spans:
        try:
            decoded.expect(len(list_at(span, "events")) + len(list_at(span, "links")))
            decoded.keep(_span(span, text_at(scope, "name"), resource, shared))
        except MALFORMED as error:
            decoded.reject(span.get("name") if isinstance(span, dict) else span, _cause(error))


def _cause(error: Exception) -> str:
    if isinstance(error, ValueError):
        return str(error)[:200]
    return "a field has the wrong type or is missing"


def _span(span: Any, scope: str, resource: dict[str, Any], extra: dict[str, Any]) -> Span:
    status = span.get("status") or {}
    rare = {
        name: text_at(span, key) if name == "trace_state" else integer(span[key])
        for name, key in RARE_KEYS.items()
        if span.get(key)
    }
    return Span(
        hex_id(span.get("traceId"), 16),
        hex_id(span.get("spanId"), 8),
        hex_id(span.get("parentSpanId"), 8) or None,
        text_at(span, "name"),
        integer(span.get("startTimeUnixNano")),
        integer(span.get("endTimeUnixNano")),
        _enum(span.get("kind"), _KINDS),
        _enum(status.get("code"), _STATUSES),
        text_at(status, "message") or None,
        scope,
        attributes_of(span),
        [
            {
                "name": text_at(event, "name"),
                "time_ns": integer(event.get("timeUnixNano")),
                "attributes": attributes_of(event),
            }
            for event in list_at(span, "events")
        ],
        [
            {
                "trace_id": hex_id(link.get("traceId"), 16),
                "span_id": hex_id(link.get("spanId"), 8),
                "attributes": attributes_of(link),
            }
            for link in list_at(span, "links")
        ],
        resource,
        extra | rare if rare else extra,
    )


def list_at(holder: Any, key: str) -> list[Any]:
    items = holder.get(key)
    if items is not None and not isinstance(items, list):
        raise BadSpanError(f"{key} is not a list")
    return items or []


def text_at(holder: Any, key: str) -> str:
    text = holder.get(key)
    if text is not None and not isinstance(text, str):
        raise BadSpanError(f"{key} is not a string")
    return text or ""


def hex_id(text: Any, size: int) -> str:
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


def integer(value: Any) -> int:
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
    return integer(value)


def attributes_of(holder: Any, key: str = "attributes", depth: int = 0) -> dict[str, Any]:
    return {
        text_at(pair, "key"): value_of(pair.get("value"), depth) for pair in list_at(holder, key)
    }


def value_of(value: Any, depth: int) -> Any:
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
                return integer(held)
            except (BadSpanError, OverflowError):
                return str(held)
        case "doubleValue":
            return finite(float(held or 0))
        case "boolValue":
            return held in (True, "true")
        case "arrayValue":
            return [value_of(item, depth + 1) for item in list_at(held, "values")]
        case "kvlistValue":
            return attributes_of(held, "values", depth + 1)
        case "stringValue" | "bytesValue":
            return str(held)
    return None


def camel_cased(value: Any) -> Any:
    if isinstance(value, dict):
        return {camel(key): camel_cased(item) for key, item in value.items()}
    return [camel_cased(item) for item in value] if isinstance(value, list) else value
