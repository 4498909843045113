"""Reads attribute values, which may have any type. A value that makes no sense becomes None."""

import math
from collections.abc import Mapping
from typing import Any

import orjson

MAX_COUNT = 10**12


def text(attributes: Mapping[str, Any], *keys: str) -> str | None:
    """The first of these attributes that is a non-empty string or an integer, as a string."""
    for key in keys:
        if key not in attributes:
            continue
        value = attributes[key]
        if type(value) is str and value:
            return value
        if type(value) is int:
            return str(value)
    return None


def count(attributes: Mapping[str, Any], *keys: str) -> int | None:
    """The first of these attributes that is a plausible whole number."""
    for key in keys:
        if key not in attributes:
            continue
        value = attributes[key]
        if type(value) is not int:
            as_float = number(value)
            value = int(as_float) if as_float is not None and as_float.is_integer() else -1
        if 0 <= value <= MAX_COUNT:
            return value
    return None


def number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        as_float = float(value)
    except ValueError:
        return None
    return as_float if math.isfinite(as_float) else None


def byte_size(attributes: Mapping[str, Any], *keys: str) -> int | None:
    """The UTF-8 size of the first of these attributes that holds text."""
    content = text(attributes, *keys)
    if content is None:
        return None
    return len(content) if content.isascii() else len(content.encode())


def parse_json(value: object) -> Any:
    """Parse a JSON string, or return None if it is invalid. Other values are returned as is."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return None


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


def cost_usd(attributes: Mapping[str, Any], *keys: str) -> float | None:
    """The first positive cost. Emitters write zero when they have no price, so zero is unknown."""
    for key in keys:
        if key in attributes and (result := number(attributes[key])) is not None and result > 0:
            return result
    return None
