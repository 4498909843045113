"""Prices each call singly, at its own date: by the user's book, the price list, or its emitter."""

from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import metadata
from typing import NamedTuple

from hoptrace_analysis.model import Call, ModelRequest, Run, Usage
from hoptrace_analysis.pricing import price_list
from hoptrace_analysis.pricing.custom_prices import FILE, CustomPrices, key_for
from hoptrace_analysis.pricing.price_list import Listing
from hoptrace_analysis.pricing.rates import Rates, custom_rates, listed_rates

MINUTE_NS = 60 * 10**9
_LIST = "genai-prices"
_EMITTER = "emitter"
# A model in the price list, or the key of one in the user's book.
_Entry = Listing | str


class _Price(NamedTuple):
    model: str
    found_by: str
    source: str
    rates: Rates
    discount: float | None = None
    is_flat: bool = False  # The same whatever the usage, so that need not be known.


@cache
def version() -> str:
    return f"{_LIST} {metadata.version(_LIST)}"


def price_calls(run: Run, book: CustomPrices) -> None:
    for call in run.calls:
        if call.request is not None:
            _price_model(call, call.request, book)
        elif key := key_for(book.tools, call.step.label):
            call.cost_usd, call.priced_as, call.price_source = book.tools[key], key, FILE
        elif call.cost_usd is not None:
            call.price_source = _EMITTER


def quote(
    book: CustomPrices, model: str, usage: Usage, service_tier: str | None, at_ns: int
) -> float | None:
    """What a call that asked for this model would have cost."""
    price = _price(book, None, model, None, service_tier, at_ns // MINUTE_NS)
    costs = price and price.rates.costs(Usage(0, 0) if price.is_flat else usage)
    return costs[1] * (1 - (price.discount or 0)) if price and costs else None


def quoted_rates(
    book: CustomPrices, model: str, service_tier: str | None, at_ns: int
) -> Rates | None:
    """The rates behind `quote`. While they stay the same, so does it."""
    price = _price(book, None, model, None, service_tier, at_ns // MINUTE_NS)
    return price.rates if price else None


def _price_model(call: Call, request: ModelRequest, book: CustomPrices) -> None:
    names = request.provider, request.request_model, request.response_model
    if price := _price(book, *names, request.service_tier, call.step.start // MINUTE_NS):
        call.priced_as, call.priced_by = price.model, price.found_by
        if costs := price.rates.costs(Usage(0, 0) if price.is_flat else request.usage):
            paid = 1 - (price.discount or 0)
            call.input_cost_usd, call.cost_usd = costs[0] * paid, costs[1] * paid
            call.cache_costs_usd = costs[2] * paid, costs[3] * paid
            call.price_source, call.discount = price.source, price.discount
            return
    # Emitters write zero for a model that they have no price for.
    if request.reported_cost_usd is not None and 0 < request.reported_cost_usd < float("inf"):
        call.cost_usd, call.price_source = request.reported_cost_usd, _EMITTER


@lru_cache(maxsize=4096)
def _price(
    book: CustomPrices,
    provider: str | None,
    asked: str | None,
    answered: str | None,
    service_tier: str | None,
    minute: int,
) -> _Price | None:
    entry, found_by = _entry(book, price_list.seller_of(provider, asked), asked, answered)
    if entry is None:
        return None
    if isinstance(entry, Listing):  # Own rates for a model hold for all its names.
        entry = key_for(book.models, entry.id, entry.model.id) or entry
    if isinstance(entry, str):
        own = book.models[entry]
        is_flat = not any(rate for name, rate in own.items() if name != "per_call")
        return _Price(entry, found_by, FILE, custom_rates(own), is_flat=is_flat)
    rates = listed_rates(entry, service_tier, datetime.fromtimestamp(minute * 60, UTC))
    if rates is None:
        return None
    key = key_for(book.discounts, entry.id, entry.model.id)
    if key is None or (key == "*" and entry.seller.id in book.discounts):
        key = entry.seller.id
    return _Price(entry.id, found_by, _LIST, rates, book.discounts.get(key))


def _entry(
    book: CustomPrices, seller: str | None, asked: str | None, answered: str | None
) -> tuple[_Entry | None, str]:
    """The model that answered is billed, unless the user says otherwise."""
    if alias := key_for(book.aliases, answered, asked):
        target = book.aliases[alias]
        return key_for(book.models, target) or price_list.find_named(target), "alias"

    def own(name: str | None) -> str | None:
        return key_for(book.models, name and seller and f"{seller}/{name}", name)

    def any_entry(name: str | None) -> _Entry | None:
        return (own(name) or price_list.find(seller, name)) if name else None

    if not asked or not answered:
        return any_entry(answered or asked), "response" if answered else "request"
    if price_list.is_bedrock_id_of(asked, answered):
        return own(answered) or any_entry(asked), "response" if own(answered) else "request"
    is_snapshot = price_list.is_snapshot(answered, asked)
    if is_snapshot and own(asked) and not own(answered):
        return own(asked), "request"
    if entry := any_entry(answered):
        return entry, "response"
    # The list may lack a new snapshot, and one's own server may answer with a file's name.
    return any_entry(asked) if is_snapshot else own(asked), "request"
