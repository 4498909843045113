"""Prices each call at its own date: by custom prices, the price list, or the emitter's figure."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import metadata
from typing import NamedTuple

from hoptrace._pricing import price_list
from hoptrace._pricing.custom_prices import FILE, MAKER, CustomPrices, key_for
from hoptrace._pricing.price_list import Listing
from hoptrace._pricing.rates import Rates, custom_rates, has_hours, has_variant, listed_rates
from hoptrace._pricing.usage import ModelRequest, Usage

MINUTE_NS = 60 * 10**9
_PRICE_LIST = "genai-prices"
_EMITTER = "emitter"
# The list has no rates for regions. Anthropic bills inference in the US at 1.1 times its rates.
_REGION_FACTORS = {("anthropic", "us"): 1.1}
# Without their own rates these are unpriced, since the standard rates would be too high.
_CHEAPER_TIERS = ("batch", "flex", "offpeak", "reserved", "provisioned_throughput", "scale")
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
    missing_rates: tuple[str, ...] = ()  # What the call is billed for, but `usd` leaves out.
    unknown_host: str | None = None  # It was sent there, and is priced as if to the model's maker.


class _Options(NamedTuple):
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None


class Product(NamedTuple):
    """All that decides a call's rates, apart from its date. The names are `ModelRequest`'s."""

    provider: str | None
    url: str | None
    request_model: str | None
    response_model: str | None
    service_tier: str | None
    speed: str | None
    region: str | None
    has_iterations: bool  # They may have used any other model.


class Price(NamedTuple):
    model: str
    found_by: str
    source: str
    rates: Rates | None
    discount: float | None = None
    is_flat: bool = False  # The price does not depend on usage, which may then be unknown.
    region_factor: float = 1.0
    missing_rates: tuple[str, ...] = ()
    varies_by_hour: bool = False  # Otherwise it holds for a whole day, in UTC.

    @property
    def factor(self) -> float:
        return (1 - (self.discount or 0)) * self.region_factor


@cache
def version() -> str:
    return f"{_PRICE_LIST} {metadata.version(_PRICE_LIST)}"


def product_of(request: ModelRequest) -> Product:
    models = request.request_model, request.response_model
    options = request.service_tier, request.speed, request.region
    return Product(request.provider, request.url, *models, *options, bool(request.iterations))


def is_plain(request: ModelRequest) -> bool:
    """Whether its product's price and its tokens give its cost, with nothing else to consider."""
    return not (
        request.units or request.iterations or request.reported_cost_usd or request.is_total
    )


def price_of(prices: CustomPrices, product: Product, at_ns: int) -> tuple[Price | None, str | None]:
    """Return the price that `price_model_call` uses, and the host if its seller is unknown."""
    seller, region, unknown_host = _seller(prices, product.provider, product.url)
    options = _Options(product.service_tier, product.speed, product.region or region)
    models = product.request_model, product.response_model
    return _find_price(prices, seller, *models, options, at_ns // MINUTE_NS), unknown_host


def price_model_call(prices: CustomPrices, request: ModelRequest, at_ns: int) -> Cost:
    # Emitters write zero for a model that they have no price for.
    reported = request.reported_cost_usd if 0 < (request.reported_cost_usd or 0) < 1e12 else None
    if reported and request.is_total:  # The emitter saw each call, and its model.
        return Cost(reported, source=_EMITTER)
    seller, region, unknown_host = _seller(prices, request.provider, request.url)
    options = _Options(request.service_tier, request.speed, request.region or region)
    minute = at_ns // MINUTE_NS
    price = _find_price(
        prices, seller, request.request_model, request.response_model, options, minute
    )
    cost = _cost(price, request.usage, request.units)
    if cost.usd is None:
        return cost._replace(usd=reported, source=_EMITTER, missing_rates=()) if reported else cost
    for model, usage in request.iterations:
        own_price = _find_price(prices, seller, None, model, options, minute) if model else price
        cost = _add(cost, _cost(own_price, usage, {}), model)
    if (
        request.is_total
        and price
        and price.rates
        and _passes_a_threshold(price.rates, request.usage)
    ):
        return Cost(
            name=cost.name, missing_rates=("a total of calls, whose sizes set their rates",)
        )
    return (
        cost._replace(unknown_host=unknown_host) if unknown_host and cost.source != FILE else cost
    )


def _cost(price: Price | None, usage: Usage, units: Mapping[str, float]) -> Cost:
    if price is None:
        return Cost()
    if price.rates is None:
        return _unpriced(price, price.missing_rates)
    costs = price.rates.costs(Usage(0, 0) if price.is_flat else usage)
    if costs is None and (price.rates.input or not units):
        return _unpriced(price, () if price.rates.input else ("tokens",))
    factor = price.factor
    input_usd, usd, reads, writes = costs or (0.0, 0.0, 0.0, 0.0)
    missing = price.missing_rates
    if units:
        whole_usd, missing_units = price.rates.price_units(usage, units, usd)
        missing += tuple(missing_units)
        usd += (whole_usd - usd) / price.region_factor  # Tools cost the same in every region.
        if costs is None and missing_units:
            return _unpriced(price, missing)
    found = price.model, price.found_by, price.source, price.discount
    return Cost(
        usd * factor, input_usd * factor, (reads * factor, writes * factor), *found, missing
    )


def _unpriced(price: Price, missing_rates: tuple[str, ...]) -> Cost:
    return Cost(name=price.model, found_by=price.found_by, missing_rates=missing_rates)


def _add(cost: Cost, part: Cost, model: str | None) -> Cost:
    if part.usd is None:
        return cost._replace(missing_rates=(*cost.missing_rates, f"a request to {model}"))
    return cost._replace(
        usd=(cost.usd or 0) + part.usd,
        input_usd=(cost.input_usd or 0) + (part.input_usd or 0),
        cache_usd=(cost.cache_usd[0] + part.cache_usd[0], cost.cache_usd[1] + part.cache_usd[1]),
    )


def _passes_a_threshold(rates: Rates, usage: Usage) -> bool:
    return any(0 <= above < (usage.input or 0) for above in rates.thresholds())


@lru_cache(maxsize=1024)
def _seller(
    prices: CustomPrices, provider: str | None, url: str | None
) -> tuple[str | None, str | None, str | None]:
    """Return who sold a call, its region if the host shows one, and the host if it is unknown."""
    if url is None:
        return provider, None, None
    host = url.partition("/")[0]
    if key := key_for(prices.hosts, host, host.rpartition(":")[0]):
        return provider if prices.hosts[key] == MAKER else prices.hosts[key], None, None
    if host.endswith(".api.openai.com"):
        return "openai", host.partition(".")[0], None
    seller = price_list.seller_at(url)
    return seller or provider, None, None if seller else host


def price_tool_call(prices: CustomPrices, name: str | None, reported_usd: float | None) -> Cost:
    if key := key_for(prices.tools, name):
        return Cost(prices.tools[key], name=key, source=FILE)
    return Cost(reported_usd, source=None if reported_usd is None else _EMITTER)


def quote(
    prices: CustomPrices, model: str, usage: Usage, service_tier: str | None, at_ns: int
) -> float | None:
    """What a call with this usage would have cost with this model."""
    price = _find_price(prices, None, model, None, _Options(service_tier), at_ns // MINUTE_NS)
    return _cost(price, usage, {}).usd


def quoted_rates(
    prices: CustomPrices, model: str, service_tier: str | None, at_ns: int
) -> Rates | None:
    """The rates that `quote` uses. Its result changes only when these do."""
    price = _find_price(prices, None, model, None, _Options(service_tier), at_ns // MINUTE_NS)
    return price.rates if price else None


@lru_cache(maxsize=4096)
def _find_price(
    prices: CustomPrices,
    provider: str | None,
    request_model: str | None,
    response_model: str | None,
    options: _Options,
    minute: int,
) -> Price | None:
    when = datetime.fromtimestamp(minute * 60, UTC)
    models = prices.models_on(when.date())
    seller = price_list.seller_of(provider, request_model)
    entry, found_by = _find_entry(prices.aliases, models, seller, request_model, response_model)
    if entry is None:
        return None
    if isinstance(entry, Listing):  # Custom rates for a model apply under all of its names.
        entry = key_for(models, entry.id, entry.model.id) or entry
    if isinstance(entry, str):
        custom = models[entry]
        is_flat = not any(rate for name, rate in custom.items() if name != "per_call")
        return Price(entry, found_by, FILE, custom_rates(custom), is_flat=is_flat)
    return _listed_price(prices, entry, found_by, options, when)


def _listed_price(
    prices: CustomPrices, listing: Listing, found_by: str, options: _Options, when: datetime
) -> Price | None:
    tier_key = "processing" if options.service_tier == "batch" else "service_tier"
    asked = {tier_key: options.service_tier, "speed": options.speed}
    context = {
        key: value for key, value in asked.items() if value and has_variant(listing, key, value)
    }
    rates = listed_rates(listing, context, when)
    if rates is None:
        return None
    missing = [f"{key} {value}" for key, value in asked.items() if value and key not in context]
    if options.service_tier in _CHEAPER_TIERS and tier_key not in context:
        rates = None
    factor = _REGION_FACTORS.get((listing.seller.id, options.region or ""))
    missing += [f"region {options.region}"] if options.region and factor is None else []
    key = key_for(prices.discounts, listing.id, listing.model.id)
    if key is None or (key == "*" and listing.seller.id in prices.discounts):
        key = listing.seller.id
    discount = prices.discounts.get(key)
    found = listing.id, found_by, _PRICE_LIST
    return Price(*found, rates, discount, False, factor or 1, tuple(missing), has_hours(listing))


def _find_entry(
    aliases: Mapping[str, str],
    models: Mapping[str, object],
    seller: str | None,
    request_model: str | None,
    response_model: str | None,
) -> tuple[_Entry | None, str]:
    """Price by the model that answered, unless the custom prices say otherwise."""
    if alias := key_for(aliases, response_model, request_model):
        target = aliases[alias]
        return key_for(models, target) or price_list.find_named(target), "alias"

    def custom(name: str | None) -> str | None:
        return key_for(models, name and seller and f"{seller}/{name}", name)

    def any_entry(name: str | None) -> _Entry | None:
        return (custom(name) or price_list.find(seller, name)) if name else None

    if not request_model or not response_model:
        found_by = "response" if response_model else "request"
        return any_entry(response_model or request_model), found_by
    if price_list.is_bedrock_id_of(request_model, response_model):
        own = custom(response_model)
        return (own, "response") if own else (any_entry(request_model), "request")
    is_snapshot = price_list.is_snapshot(response_model, request_model)
    if is_snapshot and custom(request_model) and not custom(response_model):
        return custom(request_model), "request"
    if entry := any_entry(response_model):
        return entry, "response"
    # The list may not have a new snapshot yet, and a self-hosted server may answer with a file
    # name.
    return any_entry(request_model) if is_snapshot else custom(request_model), "request"
