"""Prices each call at its own date: by custom prices, the price list, or the emitter's figure."""

from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import metadata
from typing import NamedTuple

from hoptrace._pricing import price_list
from hoptrace._pricing.custom_prices import FILE, CustomPrices, key_for
from hoptrace._pricing.price_list import Listing
from hoptrace._pricing.rates import Rates, custom_rates, listed_rates
from hoptrace._pricing.usage import ModelRequest, Usage

MINUTE_NS = 60 * 10**9
_PRICE_LIST = "genai-prices"
_EMITTER = "emitter"
# A model in the price list, or a key of the custom prices.
_Entry = Listing | str


class Cost(NamedTuple):
    """What a call cost, and where its price came from. `usd` is None if that is unknown."""

    usd: float | None = None
    input_usd: float | None = None
    cache_usd: tuple[float, float] = (0.0, 0.0)  # Reads and writes, within the input cost.
    name: str | None = None  # The entry in the price list or the custom prices.
    found_by: str | None = None  # Which name found the price: "response", "request" or "alias".
    source: str | None = None  # "genai-prices", "prices.toml" or "emitter".
    discount: float | None = None


class _Price(NamedTuple):
    model: str
    found_by: str
    source: str
    rates: Rates
    discount: float | None = None
    is_flat: bool = False  # The price does not depend on usage, which may then be unknown.


@cache
def version() -> str:
    return f"{_PRICE_LIST} {metadata.version(_PRICE_LIST)}"


def price_model_call(prices: CustomPrices, request: ModelRequest, at_ns: int) -> Cost:
    names = request.provider, request.request_model, request.response_model
    cost = Cost()
    if price := _find_price(prices, *names, request.service_tier, at_ns // MINUTE_NS):
        if costs := price.rates.costs(Usage(0, 0) if price.is_flat else request.usage):
            input_usd, usd, reads, writes = (each * (1 - (price.discount or 0)) for each in costs)
            found = price.model, price.found_by, price.source, price.discount
            return Cost(usd, input_usd, (reads, writes), *found)
        cost = Cost(name=price.model, found_by=price.found_by)
    # Emitters write zero for a model that they have no price for.
    if request.reported_cost_usd is not None and 0 < request.reported_cost_usd < float("inf"):
        return cost._replace(usd=request.reported_cost_usd, source=_EMITTER)
    return cost


def price_tool_call(prices: CustomPrices, name: str | None, reported_usd: float | None) -> Cost:
    if key := key_for(prices.tools, name):
        return Cost(prices.tools[key], name=key, source=FILE)
    return Cost(reported_usd, source=None if reported_usd is None else _EMITTER)


def quote(
    prices: CustomPrices, model: str, usage: Usage, service_tier: str | None, at_ns: int
) -> float | None:
    """What a call with this usage would have cost with this model."""
    price = _find_price(prices, None, model, None, service_tier, at_ns // MINUTE_NS)
    costs = price and price.rates.costs(Usage(0, 0) if price.is_flat else usage)
    return costs[1] * (1 - (price.discount or 0)) if price and costs else None


def quoted_rates(
    prices: CustomPrices, model: str, service_tier: str | None, at_ns: int
) -> Rates | None:
    """The rates that `quote` uses. Its result changes only when these do."""
    price = _find_price(prices, None, model, None, service_tier, at_ns // MINUTE_NS)
    return price.rates if price else None


@lru_cache(maxsize=4096)
def _find_price(
    prices: CustomPrices,
    provider: str | None,
    request_model: str | None,
    response_model: str | None,
    service_tier: str | None,
    minute: int,
) -> _Price | None:
    entry, found_by = _find_entry(
        prices, price_list.seller_of(provider, request_model), request_model, response_model
    )
    if entry is None:
        return None
    if isinstance(entry, Listing):  # Custom rates for a model apply under all of its names.
        entry = key_for(prices.models, entry.id, entry.model.id) or entry
    if isinstance(entry, str):
        custom = prices.models[entry]
        is_flat = not any(rate for name, rate in custom.items() if name != "per_call")
        return _Price(entry, found_by, FILE, custom_rates(custom), is_flat=is_flat)
    rates = listed_rates(entry, service_tier, datetime.fromtimestamp(minute * 60, UTC))
    if rates is None:
        return None
    key = key_for(prices.discounts, entry.id, entry.model.id)
    if key is None or (key == "*" and entry.seller.id in prices.discounts):
        key = entry.seller.id
    return _Price(entry.id, found_by, _PRICE_LIST, rates, prices.discounts.get(key))


def _find_entry(
    prices: CustomPrices, seller: str | None, request_model: str | None, response_model: str | None
) -> tuple[_Entry | None, str]:
    """Price by the model that answered, unless the custom prices say otherwise."""
    if alias := key_for(prices.aliases, response_model, request_model):
        target = prices.aliases[alias]
        return key_for(prices.models, target) or price_list.find_named(target), "alias"

    def custom(name: str | None) -> str | None:
        return key_for(prices.models, name and seller and f"{seller}/{name}", name)

    def any_entry(name: str | None) -> _Entry | None:
        return (custom(name) or price_list.find(seller, name)) if name else None

    if not request_model or not response_model:
        return any_entry(
            response_model or request_model
        ), "response" if response_model else "request"
    if price_list.is_bedrock_id_of(request_model, response_model):
        return custom(response_model) or any_entry(request_model), "response" if custom(
            response_model
        ) else "request"
    is_snapshot = price_list.is_snapshot(response_model, request_model)
    if is_snapshot and custom(request_model) and not custom(response_model):
        return custom(request_model), "request"
    if entry := any_entry(response_model):
        return entry, "response"
    # The list may not have a new snapshot yet, and a self-hosted server may answer with a file
    # name.
    return any_entry(request_model) if is_snapshot else custom(request_model), "request"
