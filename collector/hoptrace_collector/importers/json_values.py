"""Conversions for the formats that write plain JSON values, so that their spans are valid OTLP."""

from collections.abc import Callable, Iterable
from typing import Any

from hoptrace_analysis.model.span import Kind, Span
from hoptrace_collector.otlp.decoded import (
    MALFORMED_FIELD,
    MAX_NESTING,
    BadSpanError,
    Decoded,
    to_json_float,
)

STATUS_CODES = {"OK": 1, "ERROR": 2}


def decode_records(
    records: Iterable[Any], name_key: str, to_span: Callable[[Any], Span]
) -> Decoded:
    """Convert each record to a span. A bad one is rejected, and reported by its `name_key`."""
    decoded = Decoded()
    for record in records:
        try:
            decoded.add(to_span(record))
        except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
            name = record.get(name_key) if isinstance(record, dict) else record
            decoded.reject(name, error if isinstance(error, BadSpanError) else MALFORMED_FIELD)
    return decoded


def parse_span_kind(name: object, default: Kind) -> int:
    """Accept a name such as `client` or `SpanKind.CLIENT`."""
    return int(Kind.__members__.get(str(name).upper().rpartition(".")[2], default))


def check_nanoseconds(nanoseconds: int) -> int:
    if not 0 <= nanoseconds < 2**63:
        raise BadSpanError("a time is before 1970, or centuries ahead")
    return nanoseconds


def to_attribute_value(value: Any, depth: int = 0) -> Any:
    """Return the value with NaN, infinities and integers over 64 bits replaced by strings."""
    if depth > MAX_NESTING:
        raise BadSpanError(f"an attribute is nested more than {MAX_NESTING} deep")
    match value:
        case float():
            return to_json_float(value)
        case int() if not -(2**63) <= value < 2**64:
            return str(value)
        case list():
            return [to_attribute_value(item, depth + 1) for item in value]
        case dict():
            return {key: to_attribute_value(item, depth + 1) for key, item in value.items()}
    return value
