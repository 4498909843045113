"""A model's rates, and the cost of some usage at those rates.

The calculator in genai-prices takes 100 µs or more a call, so its rates are extracted once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from hoptrace._pricing.price_list import Listing
from hoptrace._pricing.usage import Usage

# Pairs of an input-token threshold and dollars per million tokens, highest threshold first.
_Tiers = tuple[tuple[int, float], ...]
Units = Mapping[str, float]
PriceUnits = Callable[[Usage, Units, float], tuple[float, list[str]]]
# For each custom rate of another unit: the unit, and the rate that its tokens would otherwise pay.
CUSTOM_UNITS = {
    "input_audio": ("input_audio_tokens", "input"),
    "output_audio": ("output_audio_tokens", "output"),
    "input_image": ("input_image_tokens", "input"),
    "output_image": ("output_image_tokens", "output"),
    "web_search": ("web_searches", None),
    "file_search": ("storage_searches", None),
    "code_execution": ("code_executions", None),
}


@dataclass(frozen=True, slots=True)
class Rates:
    input: _Tiers  # Empty if the model is not billed by the token.
    cache_read: _Tiers
    cache_write: _Tiers
    cache_write_1h: _Tiers
    output: _Tiers
    reasoning: _Tiers
    per_request: float
    # Prices the whole of a call that has other units than text, and names those that it cannot.
    price_units: "PriceUnits" = field(compare=False)
    custom_units: tuple[float | None, ...] = ()  # The rates behind that, so that they compare too.

    def thresholds(self) -> set[int]:
        """The input sizes above which some rate changes."""
        inputs = self.input, self.cache_read, self.cache_write, self.cache_write_1h
        return {above for tiers in (*inputs, self.output, self.reasoning) for above, _ in tiers}

    def costs(self, usage: Usage) -> tuple[float, float, float, float] | None:
        """The cost of the input, the whole call, its cache reads and its cache writes."""
        input_tokens, output_tokens = usage.input, usage.output
        if input_tokens is None or output_tokens is None or not self.input:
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


def listed_rates(listing: Listing, context: Mapping[str, str], when: datetime) -> Rates | None:
    """Return a model's rates. `context` selects a variant, as in `{"speed": "fast"}`."""
    model = listing.model
    price = model.get_prices(when, context)
    # The list dates each variant from when it was first checked, not from when it began.
    if context and model.get_prices(when) == model.get_prices(now := datetime.now(UTC)) == price:
        price = model.get_prices(now, context)
    # A listing with no rates is free only if its name says so.
    if all(rate is None for rate in vars(price).values()) and not model.id.endswith(":free"):
        return None

    def rate(name: str) -> Any:
        return getattr(price, "output_reasoning_mtok" if name == "reasoning" else f"{name}_mtok")

    has_token_rates = rate("input") is not None or rate("output") is not None
    per_request = _tiers(price.requests_kcount or 0)[-1][1] / 1000
    rates = _flatten(rate, per_request, partial(_price_listed_units, price))
    return rates if has_token_rates or model.id.endswith(":free") else replace(rates, input=())


def has_variant(listing: Listing, key: str, value: str) -> bool:
    """Whether the seller's own list has rates for this service tier or speed."""
    is_own = any(listing.model is each for each in listing.seller.models)
    return is_own and any(
        each.when.get(key) == value for each in listing.model.price_variants or ()
    )


def has_hours(listing: Listing) -> bool:
    """Whether some of a model's rates apply only at certain times of the day."""
    prices = listing.model.prices
    conditional = (
        *(prices if isinstance(prices, list) else ()),
        *(listing.model.price_variants or ()),
    )
    return any(hasattr(each.constraint, "start_time") for each in conditional)


def custom_rates(rates: Mapping[str, float]) -> Rates:
    flat = _flatten(rates.get, rates.get("per_call", 0.0), partial(_price_custom_units, rates))
    return replace(flat, custom_units=tuple(map(rates.get, CUSTOM_UNITS)))


def _price_listed_units(
    price: Any, usage: Usage, units: Units, text_usd: float
) -> tuple[float, list[str]]:
    from genai_prices import Usage as ListedUsage
    from genai_prices.data_units import unit_data

    def has_rate(unit: str) -> bool:
        return getattr(price, unit_data[unit].get("price_key", unit)) is not None

    # Tokens with no rate of their own are billed as text.
    priced = {
        unit: count
        for unit, count in units.items()
        if unit in unit_data and (unit.endswith("_tokens") or has_rate(unit))
    }
    names = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "output_reasoning")
    counts = {f"{name}_tokens": count or 0 for name, count in zip(names, usage, strict=True)}
    try:
        usd = float(price.calc_price(ListedUsage(**counts | priced))["total_price"])
    except ValueError:  # Such as audio beside cache reads, which does not say how they overlap.
        return text_usd, sorted(units)
    return usd, sorted(units.keys() - priced.keys())


def _price_custom_units(
    rates: Mapping[str, float], usage: Usage, units: Units, usd: float
) -> tuple[float, list[str]]:
    is_free = not any(rates.values())
    # Most models bill the images and video of a prompt as text.
    unpriced = set() if is_free else units.keys() - {"input_image_tokens", "input_video_tokens"}
    for name, (unit, text_rate) in CUSTOM_UNITS.items():
        if name in rates and unit in units:
            unpriced.discard(unit)
            extra = (rates[name] - rates.get(text_rate, 0)) / 1e6 if text_rate else rates[name]
            usd += units[unit] * extra
    return usd, sorted(unpriced)


def _flatten(rate: Callable[[str], Any], per_request: float, price_units: PriceUnits) -> Rates:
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
        price_units,
    )


def _tiers(rate: Any) -> _Tiers:
    steps = [(tier.start, float(tier.price)) for tier in reversed(getattr(rate, "tiers", ()))]
    return (*steps, (-1, float(getattr(rate, "base", rate))))
