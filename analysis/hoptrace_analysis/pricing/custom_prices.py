"""A user's own prices, which go before the price list's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

FILE = "prices.toml"


@dataclass(frozen=True, slots=True, eq=False)
class CustomPrices:
    """Keys are in lower case, and `*` in one stands for any text."""

    aliases: Mapping[str, str] = field(default_factory=dict)
    # For each model, its rates by their names in the file.
    models: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    discounts: Mapping[str, float] = field(default_factory=dict)  # The fraction taken off.
    tools: Mapping[str, float] = field(default_factory=dict)


NO_CUSTOM_PRICES = CustomPrices()


def key_for(table: Mapping[str, object], *names: str | None) -> str | None:
    """The first name that the table has, else the longest pattern that fits one."""
    if not table:
        return None
    wanted = [name.lower() for name in names if name]
    if exact := next((name for name in wanted if name in table), None):
        return exact
    fitting = (
        key for key in table if "*" in key and any(matches_pattern(key, name) for name in wanted)
    )
    return max(fitting, key=len, default=None)


def matches_pattern(pattern: str, name: str) -> bool:
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name) is not None
