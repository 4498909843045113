"""Decodes OTLP's JSON encoding.

Protobuf's own JSON parser is not used, because it silently reads OTLP's hex ids as base64 and is
ten times slower. This decoder also accepts what protobuf's JSON mapping writes: base64 ids, enum
names and snake_case keys.
"""

import base64
import json
import math
import re
from typing import Any

import orjson

from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp.decoded import (
    EXTRA_FIELDS,
    MALFORMED_FIELD,
    MAX_NESTING,
    BadSpanError,
    Decoded,
    NotOtlpError,
    to_json_float,
)

_SPAN_KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
_STATUS_CODES = ("UNSET", "OK", "ERROR")
_VALUE_FIELDS = (
    *("intValue", "doubleValue", "boolValue", "arrayValue", "kvlistValue"),
    *("stringValue", "bytesValue"),
)
_HEX_ID = re.compile(r"(?:0x)?([0-9a-fA-F]*)")
# Decoding raises one of these when a field is missing or has the wrong type.
MALFORMED_ERRORS = (TypeError, ValueError, AttributeError, KeyError, OverflowError)


def _to_camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


EXTRA_FIELD_KEYS = {name: _to_camel_case(name) for name in EXTRA_FIELDS}


def parse(text: bytes | str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        # orjson rejects two things that real exporters send: the unquoted NaN that Python writes,
        # and a string that JavaScript truncated in the middle of a surrogate pair.
        return replace_lone_surrogates(json.loads(text))
    except RecursionError:
        raise NotOtlpError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise NotOtlpError(f"not valid JSON ({error})") from None


def replace_lone_surrogates(document: Any) -> Any:
    """Return a copy in which each unpaired surrogate, which UTF-8 cannot encode, is a `?`."""
    return json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def decode(body: bytes, max_records: float = math.inf) -> Decoded:
    return decode_document(parse(body), max_records)


def decode_document(document: Any, max_records: float = math.inf) -> Decoded:
    decoded = Decoded(max_records=max_records)
    try:
        if "resource_spans" in document:
            document = camel_case_keys(document)
        for resource_spans in get_list(document, "resourceSpans"):
            resource = decode_attributes(resource_spans.get("resource") or {})
            legacy_scope_spans = get_list(resource_spans, "instrumentationLibrarySpans")
            for scope_spans in get_list(resource_spans, "scopeSpans") + legacy_scope_spans:
                _decode_scope_spans(scope_spans, resource, decoded)
    except (*MALFORMED_ERRORS, RecursionError) as error:
        raise NotOtlpError(f"not an OTLP JSON request ({_describe_error(error)})") from None
    return decoded


def _decode_scope_spans(scope_spans: Any, resource: dict[str, Any], decoded: Decoded) -> None:
    scope = scope_spans.get("scope") or scope_spans.get("instrumentationLibrary") or {}
    scope_extra = {
        "scope_version": scope.get("version"),
        "scope_attributes": decode_attributes(scope),
    }
    scope_extra = {name: value for name, value in scope_extra.items() if value}
    decoded.count_records(len(spans := get_list(scope_spans, "spans")))
    for span in spans:
        try:
            decoded.count_records(len(get_list(span, "events")) + len(get_list(span, "links")))
            decoded.add(_decode_span(span, get_string(scope, "name"), resource, scope_extra))
        except MALFORMED_ERRORS as error:
            decoded.reject(
                span.get("name") if isinstance(span, dict) else span, _describe_error(error)
            )


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValueError):
        return str(error)[:200]
    return MALFORMED_FIELD


def _decode_span(span: Any, scope: str, resource: dict[str, Any], extra: dict[str, Any]) -> Span:
    status = span.get("status") or {}
    span_extra = {
        name: get_string(span, key) if name == "trace_state" else decode_integer(span[key])
        for name, key in EXTRA_FIELD_KEYS.items()
        if span.get(key)
    }
    return Span(
        decode_id(span.get("traceId"), 16),
        decode_id(span.get("spanId"), 8),
        decode_id(span.get("parentSpanId"), 8) or None,
        get_string(span, "name"),
        decode_integer(span.get("startTimeUnixNano")),
        decode_integer(span.get("endTimeUnixNano")),
        _decode_enum(span.get("kind"), _SPAN_KINDS),
        _decode_enum(status.get("code"), _STATUS_CODES),
        get_string(status, "message") or None,
        scope,
        decode_attributes(span),
        [
            {
                "name": get_string(event, "name"),
                "time_ns": decode_integer(event.get("timeUnixNano")),
                "attributes": decode_attributes(event),
            }
            for event in get_list(span, "events")
        ],
        [
            {
                "trace_id": decode_id(link.get("traceId"), 16),
                "span_id": decode_id(link.get("spanId"), 8),
                "attributes": decode_attributes(link),
            }
            for link in get_list(span, "links")
        ],
        resource,
        extra | span_extra if span_extra else extra,
    )


def get_list(message: Any, key: str) -> list[Any]:
    items = message.get(key)
    if items is not None and not isinstance(items, list):
        raise BadSpanError(f"{key} is not a list")
    return items or []


def get_string(message: Any, key: str) -> str:
    text = message.get(key)
    if text is not None and not isinstance(text, str):
        raise BadSpanError(f"{key} is not a string")
    return text or ""


def decode_id(text: Any, size_bytes: int) -> str:
    """Return a hex or base64 id as lower-case hex."""
    if not text:
        return ""
    if digits := _HEX_ID.fullmatch(text):
        # Zipkin and Jaeger have 64-bit trace ids, which OTLP pads with zeros.
        is_64_bit_trace_id = size_bytes == 16 and len(digits[1]) == 16
        return digits[1].lower().rjust(32, "0") if is_64_bit_trace_id else digits[1].lower()
    try:
        return base64.b64decode(text, altchars=b"-_").hex()
    except ValueError:
        raise BadSpanError(f"the id {text[:40]!r} is neither hex nor base64") from None


def decode_integer(value: Any) -> int:
    try:
        number = int(value or 0)
    except ValueError:
        raise BadSpanError(f"{str(value)[:40]!r} is not a whole number") from None
    if not -(2**63) <= number < 2**64:
        raise BadSpanError(f"{str(value)[:40]} does not fit in 64 bits")
    return number


def _decode_enum(value: Any, names: tuple[str, ...]) -> int:
    if isinstance(value, str) and not value.isdecimal():
        name = value.upper().rpartition("_")[2]
        return names.index(name) if name in names else 0
    return decode_integer(value)


def decode_attributes(message: Any, key: str = "attributes", depth: int = 0) -> dict[str, Any]:
    return {
        get_string(pair, "key"): decode_value(pair.get("value"), depth)
        for pair in get_list(message, key)
    }


def decode_value(value: Any, depth: int) -> Any:
    """Convert an OTLP `AnyValue` to a plain Python value."""
    if not value:
        return None
    if type(text := value.get("stringValue")) is str:
        return text
    if depth > MAX_NESTING:
        raise BadSpanError(f"an attribute is nested more than {MAX_NESTING} deep")
    kind = next((each for each in _VALUE_FIELDS if value.get(each) is not None), None)
    content: Any = value.get(kind)
    match kind:
        case "intValue":
            try:
                return decode_integer(content)
            except (BadSpanError, OverflowError):
                return str(content)
        case "doubleValue":
            return to_json_float(float(content or 0))
        case "boolValue":
            return content in (True, "true")
        case "arrayValue":
            return [decode_value(item, depth + 1) for item in get_list(content, "values")]
        case "kvlistValue":
            return decode_attributes(content, "values", depth + 1)
        case "stringValue" | "bytesValue":
            return str(content)
    return None


def camel_case_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {_to_camel_case(key): camel_case_keys(item) for key, item in value.items()}
    return [camel_case_keys(item) for item in value] if isinstance(value, list) else value
