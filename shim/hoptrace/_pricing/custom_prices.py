"""A user's custom prices, which take precedence over the price list."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

FILE = "prices.toml"
MAKER = "maker"  # As the seller behind a host: a proxy that bills what each model's maker does.


class DatedRates(NamedTuple):
    start: date
    end: date  # The first day on which they no longer apply.
    rates: Mapping[str, float]  # By their names in the file.


@dataclass(frozen=True, slots=True, eq=False)
class CustomPrices:
    """The contents of prices.toml. Keys are in lower case, and `*` in a key matches any text."""

    aliases: Mapping[str, str] = field(default_factory=dict)
    models: Mapping[str, Sequence[DatedRates]] = field(default_factory=dict)
    discounts: Mapping[str, float] = field(default_factory=dict)  # The fraction taken off.
    tools: Mapping[str, float] = field(default_factory=dict)
    hosts: Mapping[str, str] = field(default_factory=dict)  # The seller behind each host.
    not_billed: Sequence[str] = ()  # Attributes that look like counts, but cost nothing.

    def models_on(self, day: date) -> dict[str, Mapping[str, float]]:
        """Return the rates of each model that has any on that day."""
        return {
            name: period.rates
            for name, periods in self.models.items()
            for period in periods  # In order of their start, so the latest wins.
            if period.start <= day < period.end
        }

    def is_billed(self, attribute: str) -> bool:
        return not any(matches_pattern(pattern, attribute.lower()) for pattern in self.not_billed)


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
