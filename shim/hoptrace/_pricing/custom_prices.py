"""A user's custom prices, which take precedence over the price list."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

FILE = "prices.toml"


@dataclass(frozen=True, slots=True, eq=False)
class CustomPrices:
    """The contents of prices.toml. Keys are in lower case, and `*` in a key matches any text."""

    aliases: Mapping[str, str] = field(default_factory=dict)
    # For each model, its rates by their names in the file.
    models: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    discounts: Mapping[str, float] = field(default_factory=dict)  # The fraction taken off.
    tools: Mapping[str, float] = field(default_factory=dict)


NO_CUSTOM_PRICES = CustomPrices()


def key_for(table: Mapping[str, object], *names: str | None) -> str | None:
    """The first name that is a key of the table, or else the longest pattern that matches one."""
    if not table:
        return None
    lowered = [name.lower() for name in names if name]
    if exact := next((name for name in lowered if name in table), None):
        return exact
    patterns = (
        key for key in table if "*" in key and any(matches_pattern(key, name) for name in lowered)
    )
    return max(patterns, key=len, default=None)


def matches_pattern(pattern: str, name: str) -> bool:
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name) is not None
