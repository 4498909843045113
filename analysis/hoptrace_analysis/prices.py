"""Prices each model call singly, at its own date, from genai-prices' rates.

The library's own calculator takes 100 µs or more a call, so the rates are taken out of it once.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import metadata
from typing import TYPE_CHECKING, Any

from hoptrace_analysis.model import Call, Request, Run, Usage
from hoptrace_analysis.price_book import PriceBook

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_MINUTE_NS = 60 * 10**9
# The conventions' names for providers that genai-prices calls something else.
_PROVIDERS = {
    "gcp.gen_ai": "google",
    "x_ai": "x-ai",
    "az.ai.openai": "azure",
    "az.ai.inference": "azure",
}
_SELF_HOSTED = ("ollama", "vllm", "lmstudio", "lm_studio", "llamacpp", "llama.cpp", "local")
# Clients of these APIs are pointed at many vendors, so the name may not be the seller's.
_WIRE_FORMATS = ("openai", "anthropic")


@cache
def version() -> str:
    return f"genai-prices {metadata.version('genai-prices')}"


def price_calls(run: Run, book: PriceBook) -> None:
    for call in run.calls:
        if call.request is not None:
            _price(call, call.request)


def _price(call: Call, request: Request) -> None:
    name = _billed_model(request)
    if name is None:
        return
    rates = _rates(request.provider, name, request.service_tier, call.step.start // _MINUTE_NS)
    if rates is None:
        return
    call.priced_as = rates.model
    if (costs := rates.costs(request.usage)) is not None:
        call.input_cost_usd, call.cost_usd = costs


def _billed_model(request: Request) -> str | None:
    asked, answered = request.asked_model, request.answered_model
    if asked and answered and answered.startswith(asked) and not _find(request.provider, answered):
        return asked  # A dated snapshot that the price list does not have yet.
    return answered or asked


# Dollars per million tokens: for all input counts above a threshold, highest threshold first.
_Tiers = tuple[tuple[int, float], ...]


@dataclass(frozen=True, slots=True)
class _Rates:
    model: str
    input: _Tiers
    cache_read: _Tiers
    cache_write: _Tiers
    cache_write_1h: _Tiers
    output: _Tiers
    reasoning: _Tiers
    per_request: float

    def costs(self, usage: Usage) -> tuple[float, float] | None:
        """The cost of the input, and of the whole call."""
        given, made = usage.input, usage.output
        if given is None or made is None:
            return None
        read, written = usage.cache_read or 0, usage.cache_write or 0
        written_1h = min(usage.cache_write_1h or 0, written)
        reasoning = min(usage.reasoning or 0, made)

        def cost(tokens: int, tiers: _Tiers) -> float:
            return tokens and tokens * next((r for above, r in tiers if given > above), 0.0)

        input_cost = (
            cost(given - read - written, self.input)
            + cost(read, self.cache_read)
            + cost(written - written_1h, self.cache_write)
            + cost(written_1h, self.cache_write_1h)
        )
        output_cost = cost(made - reasoning, self.output) + cost(reasoning, self.reasoning)
        return input_cost / 1e6, (input_cost + output_cost) / 1e6 + self.per_request


@lru_cache(maxsize=4096)
def _rates(provider: str | None, name: str, service_tier: str | None, minute: int) -> _Rates | None:
    found = _find(provider, name)
    if found is None:
        return None
    seller, model = found
    is_sellers_own = any(model is each for each in seller.models)
    context = {"service_tier": service_tier} if service_tier and is_sellers_own else None
    price = model.get_prices(datetime.fromtimestamp(minute * 60, UTC), context)
    # A listing with no token rates is free only where its name says so.
    if price.input_mtok is None and price.output_mtok is None and not model.id.endswith(":free"):
        return None
    return _flatten(f"{seller.id}/{model.id}", price)


def _flatten(model: str, price: "ModelPrice") -> _Rates:
    def tiers(*keys: str) -> _Tiers:
        rate: Any = next((r for key in keys if (r := getattr(price, key)) is not None), 0)
        steps = [(tier.start, float(tier.price)) for tier in reversed(getattr(rate, "tiers", ()))]
        return (*steps, (-1, float(getattr(rate, "base", rate))))

    return _Rates(
        model,
        tiers("input_mtok"),
        tiers("cache_read_mtok", "input_mtok"),
        tiers("cache_write_mtok", "input_mtok"),
        tiers("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
        tiers("output_mtok"),
        tiers("output_reasoning_mtok", "output_mtok"),
        tiers("requests_kcount")[-1][1] / 1000,
    )


@lru_cache(maxsize=4096)
def _find(provider: str | None, name: str) -> "tuple[Provider, ModelInfo] | None":
    # Imported here: it takes a second, which only a store with new calls in it should pay.
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    snapshot = get_snapshot()
    provider = (provider or "").lower()
    prefix, _, bare = name.lower().partition("/")
    if provider.startswith(_SELF_HOSTED) or (bare and prefix.startswith(_SELF_HOSTED)):
        return None

    def seller_called(label: str) -> "Provider | None":
        label = "azure" if label.startswith("azure") else _PROVIDERS.get(label, label)
        return find_provider_by_id(snapshot.providers, label) if label else None

    seller = seller_called(provider)
    tries: list[tuple[Provider | None, str]] = [(seller, name)] if seller else []
    if seller is None or seller.id in _WIRE_FORMATS:
        routed = seller_called(prefix) if bare else None
        tries = [(routed, bare)] if routed else [*tries, (None, name)]
    elif bare and seller_called(prefix) is seller:
        tries.append((seller, bare))
    for candidate, reference in tries:
        try:
            return snapshot.find_provider_model(reference, candidate, None, None)
        except LookupError:
            continue
    return None
