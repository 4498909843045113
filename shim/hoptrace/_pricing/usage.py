"""A model call's token counts and identity, as one span reports them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Usage(NamedTuple):
    """Token counts; None is unknown. Input includes cached tokens and output includes reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    reasoning: int | None = None

    @property
    def is_reported(self) -> bool:
        return self.input is not None or self.output is not None

    @property
    def cached(self) -> int:
        return (self.cache_read or 0) + (self.cache_write or 0)

    def with_cache_included(self) -> "Usage":
        """An input count below the cache counts is a provider's raw count, which excludes them."""
        if self.input is not None and self.input < self.cached:
            return self._replace(input=self.input + self.cached)
        return self

    def plus(self, other: "Usage") -> "Usage":
        pairs = zip(self, other, strict=True)
        return Usage(*(None if a is b is None else (a or 0) + (b or 0) for a, b in pairs))

    def parts_and_sums(self) -> set[int]:
        """Every figure that an emitter could derive from these counts."""
        input, output, reasoning = self.input or 0, self.output or 0, self.reasoning or 0
        inputs = input, input - self.cached, input - (self.cache_read or 0)
        return {
            *(each or 0 for each in self),
            *inputs,
            *(each + output for each in inputs),
            self.cached,
            output - reasoning,
        }


class Iteration(NamedTuple):
    """Work that a call is billed for besides its own usage, such as compacting its context."""

    model: str | None  # None for the call's own model.
    usage: Usage


@dataclass(slots=True, eq=False)
class ModelRequest:
    """What one span says about a model call."""

    usage: Usage
    provider: str | None = None
    request_model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    service_tier: str | None = None  # Such as "priority", "flex" or "batch".
    speed: str | None = None
    region: str | None = None
    url: str | None = None  # Where it was sent: a host, perhaps with a port and a path.
    # Other billed quantities, by their names in genai-prices, such as `input_audio_tokens`.
    units: dict[str, float] = field(default_factory=dict)
    iterations: tuple[Iteration, ...] = ()
    # Counts that were not understood, by attribute.
    unread: dict[str, float] = field(default_factory=dict)
    reported_cost_usd: float | None = None  # The cost that the emitter computed.
    is_cache_unknown: bool = False  # The emitter is known to drop cache counts.
    is_replayed: bool = False  # The answer came from the client's own cache, so nothing was sent.
    is_lookup: bool = False  # It fetched the response of an earlier request.
    is_total: bool = False  # It is an agent's sum of calls that have no spans.
    is_quoted: bool = False  # It is from a response in the output of a span that is not a call.
    # The instrumentation that wrote the span. One emitter reports each call once.
    emitter: str = ""

    @property
    def model(self) -> str | None:
        return self.response_model or self.request_model

    @property
    def billed_usage(self) -> Usage:
        usage = self.usage
        for iteration in self.iterations:
            usage = usage.plus(iteration.usage)
        return usage

    def unexplained(self) -> dict[str, float]:
        """The unread counts that do not merely repeat a count that was read."""
        if not self.unread:
            return self.unread
        known = self.usage.parts_and_sums() | self.billed_usage.parts_and_sums()
        return {key: count for key, count in self.unread.items() if count not in known}


def merge(requests: Sequence[ModelRequest]) -> ModelRequest:
    """Combine reports of one call. The first wins, and the others fill in what it is missing."""
    output = next((r.usage.output for r in requests if r.usage.output is not None), None)
    # Emitters may omit cached tokens, but none invents them, so take the largest of each count.
    agreeing = [r.usage for r in requests if r.usage.output in (output, None)]
    columns = zip(*agreeing, strict=True)
    usage = Usage(*(max((n for n in counts if n is not None), default=None) for counts in columns))

    def first(name: str) -> Any:
        return next((value for request in requests if (value := getattr(request, name))), None)

    names = (
        *("provider", "request_model", "response_model", "response_id", "service_tier", "speed"),
        *("region", "url", "reported_cost_usd"),
    )
    return ModelRequest(
        usage,
        **{name: first(name) for name in names},
        units={name: n for request in reversed(requests) for name, n in request.units.items()},
        iterations=first("iterations") or (),
        unread={key: n for request in requests for key, n in request.unread.items()},
        is_cache_unknown=all(request.is_cache_unknown for request in requests),
        is_replayed=any(request.is_replayed for request in requests),
        is_lookup=all(request.is_lookup for request in requests),
        is_quoted=all(request.is_quoted for request in requests),
        emitter=requests[0].emitter,
    )
