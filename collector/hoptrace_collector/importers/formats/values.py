"""Checks for the formats that write plain JSON values, so that they yield only what OTLP can."""

from collections.abc import Callable, Iterable
from typing import Any

from hoptrace_analysis.model.span import Kind, Span
from hoptrace_collector.otlp.decoded import MAX_NESTING, BadSpanError, Decoded, finite

STATUSES = {"OK": 1, "ERROR": 2}


def decode_each(records: Iterable[Any], name_key: str, convert: Callable[[Any], Span]) -> Decoded:
    decoded = Decoded()
    for record in records:
        try:
            decoded.keep(convert(record))
        except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
            name = record.get(name_key) if isinstance(record, dict) else record
            is_explained = isinstance(error, BadSpanError)
            decoded.reject(
                name, error if is_explained else "a field has the wrong type or is missing"
            )
    return decoded


def kind(name: object, default: Kind) -> int:
    """From `client` or `SpanKind.CLIENT`."""
    return int(Kind.__members__.get(str(name).upper().rpartition(".")[2], default))


def nanoseconds(number: int) -> int:
    if not 0 <= number < 2**63:
        raise BadSpanError("a time is before 1970, or centuries ahead")
    return number


def plain(value: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise BadSpanError(f"an attribute is nested more than {MAX_NESTING} deep")
    match value:
        case float():
            return finite(value)
        case int() if not -(2**63) <= value < 2**64:
            return str(value)
        case list():
            return [plain(item, depth + 1) for item in value]
        case dict():
            return {key: plain(item, depth + 1) for key, item in value.items()}
    return value
