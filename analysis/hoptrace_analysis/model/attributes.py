"""Reads attribute values that may be of any type. What makes no sense is unknown."""

import math
from collections.abc import Mapping
from typing import Any

import orjson

MAX_COUNT = 10**12


def text(attributes: Mapping[str, Any], *keys: str) -> str | None:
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
    for key in keys:
        if key not in attributes:
            continue
        value = attributes[key]
        if type(value) is not int:
            amount = number(value)
            value = int(amount) if amount is not None and amount.is_integer() else -1
        if 0 <= value <= MAX_COUNT:
            return value
    return None


def number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        amount = float(value)
    except ValueError:
        return None
    return amount if math.isfinite(amount) else None


def byte_size(attributes: Mapping[str, Any], *keys: str) -> int | None:
    """The bytes in the first of these that holds text."""
    content = text(attributes, *keys)
    if content is None:
        return None
    return len(content) if content.isascii() else len(content.encode())


def parse_json(value: object) -> Any:
    """A structure, whether it came as one or as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return None


def parse_object(value: object) -> dict[str, Any]:
    found = parse_json(value)
    return found if isinstance(found, dict) else {}


def dig(value: Any, *path: str | int) -> Any:
    for part in path:
        try:
            value = value[part]
        except (LookupError, TypeError):
            return None
    return value


def cost_usd(attributes: Mapping[str, Any], *keys: str) -> float | None:
    """A cost. Emitters write zero when they know no price, so zero is unknown."""
    for key in keys:
        if key in attributes and (found := number(attributes[key])) is not None and found > 0:
            return found
    return None
