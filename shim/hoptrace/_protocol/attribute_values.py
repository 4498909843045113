"""Reads attribute values, which may have any type. A value that makes no sense becomes None."""

import math
import re
from collections.abc import Mapping
from typing import Any

MAX_COUNT = 10**12
_LEADING_ID = re.compile(r'\{\s*"id":\s*"([\w.:-]{1,200})"')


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


def cost_usd(attributes: Mapping[str, Any], *keys: str) -> float | None:
    """The first positive cost. Emitters write zero when they have no price, so zero is unknown."""
    for key in keys:
        if key in attributes and (result := number(attributes[key])) is not None and result > 0:
            return result
    return None


def response_id_in(response: object) -> str | None:
    """The id that starts the JSON text of a client's response, even if the text is truncated."""
    match = _LEADING_ID.match(response) if isinstance(response, str) else None
    return match[1] if match else None
