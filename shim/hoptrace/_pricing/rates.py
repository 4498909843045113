"""A model's rates, and the cost of some usage at those rates.

The calculator in genai-prices takes 100 µs or more a call, so its rates are extracted once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hoptrace._pricing.price_list import Listing
from hoptrace._pricing.usage import Usage

# Pairs of an input-token threshold and dollars per million tokens, highest threshold first.
_Tiers = tuple[tuple[int, float], ...]


@dataclass(frozen=True, slots=True)
class Rates:
    input: _Tiers
    cache_read: _Tiers
    cache_write: _Tiers
    cache_write_1h: _Tiers
    output: _Tiers
    reasoning: _Tiers
    per_request: float

    def thresholds(self) -> set[int]:
        """The input sizes above which some rate changes."""
        inputs = self.input, self.cache_read, self.cache_write, self.cache_write_1h
        return {above for tiers in (*inputs, self.output, self.reasoning) for above, _ in tiers}

    def costs(self, usage: Usage) -> tuple[float, float, float, float] | None:
        """The cost of the input, the whole call, its cache reads and its cache writes."""
        input_tokens, output_tokens = usage.input, usage.output
        if input_tokens is None or output_tokens is None:
            return None
        read, written = usage.cache_read or 0, usage.cache_write or 0
        written_1h = min(usage.cache_write_1h or 0, written)
        reasoning = min(usage.reasoning or 0, output_tokens)

        def cost(tokens: int, tiers: _Tiers) -> float:
            for above, rate in tiers if tokens else ():
                if input_tokens > above:
                    return tokens * rate
            return 0.0

        reads = cost(read, self.cache_read)
        writes = cost(written - written_1h, self.cache_write) + cost(
            written_1h, self.cache_write_1h
        )
        input_cost = cost(input_tokens - read - written, self.input) + reads + writes
        output_cost = cost(output_tokens - reasoning, self.output) + cost(reasoning, self.reasoning)
        total_cost = (input_cost + output_cost) / 1e6 + self.per_request
        return input_cost / 1e6, total_cost, reads / 1e6, writes / 1e6


def listed_rates(listing: Listing, service_tier: str | None, when: datetime) -> Rates | None:
    seller, model = listing
    is_listed_by_seller = any(model is each for each in seller.models)
    context = {"service_tier": service_tier} if service_tier and is_listed_by_seller else None
    price = model.get_prices(when, context)
    # A listing with no token rates is free only if its name says so.
    if price.input_mtok is None and price.output_mtok is None and not model.id.endswith(":free"):
        return None

    def rate(name: str) -> Any:
        return getattr(price, "output_reasoning_mtok" if name == "reasoning" else f"{name}_mtok")

    return _flatten(rate, _tiers(price.requests_kcount or 0)[-1][1] / 1000)


def custom_rates(rates: Mapping[str, float]) -> Rates:
    return _flatten(rates.get, rates.get("per_call", 0.0))


def _flatten(rate: Callable[[str], Any], per_request: float) -> Rates:
    def first(*names: str) -> _Tiers:
        return _tiers(next((r for name in names if (r := rate(name)) is not None), 0))

    return Rates(
        first("input"),
        first("cache_read", "input"),
        first("cache_write", "input"),
        first("cache_write_1h", "cache_write", "input"),
        first("output"),
        first("reasoning", "output"),
        per_request,
    )


def _tiers(rate: Any) -> _Tiers:
    steps = [(tier.start, float(tier.price)) for tier in reversed(getattr(rate, "tiers", ()))]
    return (*steps, (-1, float(getattr(rate, "base", rate))))
