"""Finds a model in the genai-prices list, under the names that emitters and clouds give it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

# Providers that OpenTelemetry's conventions and genai-prices name differently.
_PROVIDERS = {
    "gcp.gen_ai": "google",
    "x_ai": "x-ai",
    "az.ai.openai": "azure",
    "az.ai.inference": "azure",
}
SELF_HOSTED = "self-hosted"
_SELF_HOSTED = (
    SELF_HOSTED,
    "ollama",
    "vllm",
    "lmstudio",
    "lm_studio",
    "llamacpp",
    "llama.cpp",
    "local",
)
# Clients of these APIs are used with many vendors, so the provider name may not be the seller.
_WIRE_FORMATS = ("openai", "anthropic")

_ROUTE = re.compile(r"([a-z_.-]+)[/:](.+)")
_REGION = r"(?:global|us|eu|apac|au|ca|in|jp)\."
_BEDROCK = re.compile(
    r"(?:(?:bedrock\w*|aws)[/:](?:converse/|invoke/)?)?"
    r"(?:arn:aws:bedrock:[\w-]*:\d*:(?:foundation-model|inference-profile)/)?"
    rf"((?:{_REGION})?[a-z]+\.[a-z][^/]*)"
)
_VERTEX = re.compile(
    r"(?:projects/[^/]+/locations/[^/]+/)?publishers/[^/]+/models/(.+)"
    r"|models/(gem.+)|([^/:]+@\d{3,8})"
)
# Suffixes that do not make it another model: a date, a revision or a release stage.
_VERSION_SUFFIX = re.compile(
    r"[-@](?:\d{4}-\d\d-\d\d|\d\d-\d{4}|(?:0\d|1[0-2])-[0-3]\d|\d{8}|\d{3,4}|v\d+(?::\d+)?"
    r"|latest|default|preview|exp)(?![a-z\d.])"
)


class Listing(NamedTuple):
    seller: "Provider"
    model: "ModelInfo"

    @property
    def id(self) -> str:
        return f"{self.seller.id}/{self.model.id}"


@lru_cache(maxsize=4096)
def find(provider: str | None, name: str) -> Listing | None:
    provider, name = (provider or "").lower(), name.lower().strip()
    route, model_name = _split_route(name)
    if provider.startswith(_SELF_HOSTED) or route.startswith(_SELF_HOSTED):
        return None
    seller, routed = _seller(provider), _seller(route)
    candidates: list[tuple[Provider | None, str]] = [(seller, name)] if seller else []
    if seller is None or seller.id in _WIRE_FORMATS:
        candidates = [(routed, model_name)] if routed else [*candidates, (None, name)]
    elif routed is seller:
        candidates.append((seller, model_name))
    for candidate, reference in candidates:
        try:
            listing = Listing(*_snapshot().find_provider_model(reference, candidate, None, None))
        except LookupError:
            continue
        if _is_exact_model(reference, listing.model):
            return listing
    return None


def find_named(name: str) -> Listing | None:
    """Find a model by a name that a user wrote, which may be an id from `calls.priced_as`."""
    return next((each for each in listings() if each.id.lower() == name), None) or find(None, name)


def listings() -> Iterator[Listing]:
    return (Listing(seller, model) for seller in _snapshot().providers for model in seller.models)


def seller_of(provider: str | None, request_model: str | None) -> str | None:
    """Who sold the call. A response names only the model, so only the request may show that."""
    route, _ = _split_route((request_model or "").lower())
    if not route or (provider or "").lower().startswith(_SELF_HOSTED):
        return provider
    stated, routed = _seller((provider or "").lower()), _seller(route)
    if stated is not None and stated.id not in _WIRE_FORMATS:
        return provider
    names_a_seller = route.startswith(_SELF_HOSTED) or (routed and routed.id not in _WIRE_FORMATS)
    return route if names_a_seller else provider


@lru_cache(maxsize=1024)
def seller_at(url: str) -> str | None:
    """Return the id of the seller whose API is at this host and path, if the list knows it."""
    # The patterns have no end, so `api.openai.com.example.org` would match one.
    address = f"https://{url}/"
    for seller in _snapshot().providers:
        match = re.match(seller.api_pattern, address)
        if match and (match[0].endswith(("/", ":", ".")) or address[match.end()] in "/:"):
            return seller.id
    return None


def seller_id(label: str) -> str | None:
    seller = _seller(label)
    return seller.id if seller else None


def is_snapshot(response_model: str, request_model: str) -> bool:
    """Whether the response's model name only adds a date or revision to the requested one."""
    response_model, request_model = (
        _split_route(name.lower())[1] for name in (response_model, request_model)
    )
    return response_model.startswith(request_model) and not _VERSION_SUFFIX.sub(
        "", response_model.removeprefix(request_model)
    )


def is_bedrock_id_of(request_model: str, response_model: str) -> bool:
    """Whether they are one model. Bedrock prices by a region prefix that its responses omit."""
    match = _BEDROCK.fullmatch(request_model.lower())
    return (
        match is not None
        and response_model != request_model
        and _bedrock_base_name(match[1]) == _bedrock_base_name(response_model.lower())
    )


def _bedrock_base_name(bedrock_id: str) -> str:
    return _VERSION_SUFFIX.sub("", re.sub(rf"^(?:{_REGION})?[a-z]+\.(?=[a-z])", "", bedrock_id))


def _split_route(name: str) -> tuple[str, str]:
    """Split a name into the seller that it points to, if any, and the model's name there."""
    if match := _BEDROCK.fullmatch(name):
        return "aws", match[1]
    if name.startswith("arn:"):
        return "aws", name
    if match := _VERTEX.fullmatch(name):
        return "google", match[1] or match[2] or match[3]
    if name.startswith("ft:gpt-"):
        return "openai", name
    if match := _ROUTE.fullmatch(name):
        return match[1], match[2]
    return "", name


def _is_exact_model(name: str, model: "ModelInfo") -> bool:
    """The list matches by prefix or substring. A word that its entry lacks means another model."""
    if name.startswith("arn:"):
        return False
    is_open_ended = model.is_match(f"{name}-?") or model.is_match(f"?-{name}")
    # A fine-tuned model's name can end in anything.
    if not is_open_ended or "ft" in _words(model.id):
        return True
    known = _words(" ".join((model.id, *_literals(model.match))))
    return _words(_VERSION_SUFFIX.sub("", re.sub(f"^{_REGION}", "", name))) <= known


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z\d]+", text.lower()))


def _literals(clause: Any) -> Iterator[str]:
    for each in getattr(clause, "or_", None) or getattr(clause, "and_", ()):
        yield from _literals(each)
    for kind in ("equals", "starts_with", "ends_with", "contains"):
        yield getattr(clause, kind, "")


@lru_cache(maxsize=1024)
def _seller(label: str) -> "Provider | None":
    from genai_prices.data_snapshot import find_provider_by_id

    label = "azure" if label.startswith("azure") else _PROVIDERS.get(label, label)
    return find_provider_by_id(_snapshot().providers, label) if label else None


def _snapshot() -> "DataSnapshot":
    # Imported here because it takes a second, which is only needed for new calls.
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()
