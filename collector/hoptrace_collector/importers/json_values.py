"""Conversions for the formats that write plain JSON values, so that their spans are valid OTLP."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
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
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEX_ID = re.compile(r"(?:0x)?([0-9a-fA-F]+)")


def decode_records(
    records: Iterable[Any],
    name_key: str,
    to_span: Callable[[Any], Span],
    into: Decoded | None = None,
) -> Decoded:
    """Convert each record to a span. A bad one is rejected, and reported by its `name_key`."""
    decoded = into or Decoded()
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


def parse_status(name: object) -> int:
    """Accept a name such as `ERROR` or `StatusCode.ERROR`."""
    code = str(name or "UNSET").upper().rpartition(".")[2]
    if code != "UNSET" and code not in STATUS_CODES:
        raise BadSpanError(f"the status {str(name)[:40]!r} is not OK, ERROR or UNSET")
    return STATUS_CODES.get(code, 0)


def parse_hex_id(text: str) -> str:
    if digits := _HEX_ID.fullmatch(text):
        return digits[1].lower()
    raise BadSpanError(f"the id {text[:40]!r} is not hex")


def parse_iso_time(text: str | None) -> int:
    """Return nanoseconds, or 0 for no time. A time without a zone is in UTC."""
    if text is None:
        return 0
    try:
        timestamp = datetime.fromisoformat(text)
    except (ValueError, TypeError):
        raise BadSpanError(f"{str(text)[:40]!r} is not an ISO 8601 time") from None
    since_epoch = timestamp.replace(tzinfo=timestamp.tzinfo or UTC) - _EPOCH
    return check_nanoseconds(since_epoch // timedelta(microseconds=1) * 1000)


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
