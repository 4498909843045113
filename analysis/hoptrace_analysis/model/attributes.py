"""Reads attribute values, which may have any type. A value that makes no sense becomes None."""

from collections.abc import Mapping
from typing import Any

import orjson

from hoptrace._protocol.attribute_values import MAX_COUNT, cost_usd, count, number, text
from hoptrace_analysis.model.span import ABRIDGED

__all__ = [
    "MAX_COUNT",
    "byte_size",
    "cost_usd",
    "count",
    "dig",
    "number",
    "parse_json",
    "parse_object",
    "text",
    "unquoted",
]


def byte_size(attributes: Mapping[str, Any], *keys: str) -> int | None:
    """The UTF-8 size of the first of these attributes that holds text."""
    content = text(attributes, *keys)
    if content is None:
        if ABRIDGED not in attributes:
            return None
        return count(parse_object(parse_object(attributes[ABRIDGED]).get("sizes")), *keys)
    return len(content) if content.isascii() else len(content.encode())


def parse_json(value: object) -> Any:
    """Parse a JSON string, or return None if it is invalid. Other values are returned as is."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return None


def unquoted(value: Any) -> Any:
    """Return the text in a JSON string. Some emitters write every value as JSON."""
    is_quoted = isinstance(value, str) and value.startswith('"')
    return text if is_quoted and isinstance(text := parse_json(value), str) else value


def parse_object(value: object) -> dict[str, Any]:
    """Like `parse_json`, but anything other than an object becomes an empty dict."""
    result = parse_json(value)
    return result if isinstance(result, dict) else {}


def dig(value: Any, *path: str | int) -> Any:
    """Follow keys and indexes into nested data, and return None if one is missing."""
    for part in path:
        try:
            value = value[part]
        except (LookupError, TypeError):
            return None
    return value
