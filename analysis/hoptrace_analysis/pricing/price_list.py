"""Finds a model in genai-prices' list, by the names that emitters and clouds give it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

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
# What a name may add to a model's and still be that model: a date, a revision or a stage.
_STAMP = re.compile(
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
    route, bare = _split(name)
    if provider.startswith(_SELF_HOSTED) or route.startswith(_SELF_HOSTED):
        return None
    seller, routed = _seller(provider), _seller(route)
    tries: list[tuple[Provider | None, str]] = [(seller, name)] if seller else []
    if seller is None or seller.id in _WIRE_FORMATS:
        tries = [(routed, bare)] if routed else [*tries, (None, name)]
    elif routed is seller:
        tries.append((seller, bare))
    for candidate, reference in tries:
        try:
            listing = Listing(*_snapshot().find_provider_model(reference, candidate, None, None))
        except LookupError:
            continue
        if _is_that_model(reference, listing.model):
            return listing
    return None


def find_named(name: str) -> Listing | None:
    """By a name that a user wrote, which may also be an entry's id as the `calls` view shows it."""
    return next((each for each in listings() if each.id.lower() == name), None) or find(None, name)


def listings() -> Iterator[Listing]:
    return (Listing(seller, model) for seller in _snapshot().providers for model in seller.models)


def seller_of(provider: str | None, asked: str | None) -> str | None:
    """A response names only the model, so where it was bought may show only in the request."""
    route, _ = _split((asked or "").lower())
    if not route or (provider or "").lower().startswith(_SELF_HOSTED):
        return provider
    stated, routed = _seller((provider or "").lower()), _seller(route)
    if stated is not None and stated.id not in _WIRE_FORMATS:
        return provider
    is_telling = route.startswith(_SELF_HOSTED) or (routed and routed.id not in _WIRE_FORMATS)
    return route if is_telling else provider


def seller_id(label: str) -> str | None:
    seller = _seller(label)
    return seller.id if seller else None


def is_snapshot(answered: str, asked: str) -> bool:
    """Whether the answer only adds a date or revision to the name that was asked for."""
    answered, asked = (_split(name.lower())[1] for name in (answered, asked))
    return answered.startswith(asked) and not _STAMP.sub("", answered.removeprefix(asked))


def is_bedrock_id_of(asked: str, answered: str) -> bool:
    """Bedrock's price depends on the region prefix, which its responses leave out."""
    match = _BEDROCK.fullmatch(asked.lower())
    return match is not None and answered != asked and _plain(match[1]) == _plain(answered.lower())


def _plain(bedrock_id: str) -> str:
    return _STAMP.sub("", re.sub(rf"^(?:{_REGION})?[a-z]+\.(?=[a-z])", "", bedrock_id))


def _split(name: str) -> tuple[str, str]:
    """The seller that a name itself points to, if any, and the model's name there."""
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


def _is_that_model(name: str, model: "ModelInfo") -> bool:
    """The list matches by prefix or substring. A word that its entry lacks means another model."""
    if name.startswith("arn:"):
        return False
    is_open_ended = model.is_match(f"{name}-?") or model.is_match(f"?-{name}")
    if not is_open_ended or "ft" in _words(model.id):  # A fine-tune's name ends as its owner likes.
        return True
    known = _words(" ".join((model.id, *_literals(model.match))))
    return _words(_STAMP.sub("", re.sub(f"^{_REGION}", "", name))) <= known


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
    # Imported here: it takes a second, which only a store with new calls in it should pay.
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()
