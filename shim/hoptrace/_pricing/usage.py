"""A model call's token counts and identity, as one span reports them."""

from dataclasses import dataclass
from typing import NamedTuple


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

    def normalized(self, total: int | None) -> "Usage":
        """Add reasoning to the output, or cached tokens to the input, if they were left out.

        The reported total shows when they were, and so does an output smaller than the reasoning.
        """
        input, output = self.input, self.output
        if input is None or output is None:
            return self
        if self.reasoning and (output < self.reasoning or total == input + output + self.reasoning):
            return self._replace(output=output + self.reasoning)
        cached = (self.cache_read or 0) + (self.cache_write or 0)
        if cached and total == input + output + cached:
            return self._replace(input=input + cached)
        return self

    def with_cache_included(self) -> "Usage":
        """An input count below the cache counts is a provider's raw count, which excludes them."""
        cached = (self.cache_read or 0) + (self.cache_write or 0)
        if self.input is not None and self.input < cached:
            return self._replace(input=self.input + cached)
        return self


@dataclass(slots=True, eq=False)
class ModelRequest:
    """What one span says about a model call."""

    usage: Usage
    provider: str | None = None
    request_model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    service_tier: str | None = None
    reported_cost_usd: float | None = None  # The cost that the emitter computed.
    is_cache_unknown: bool = False  # The emitter is known to drop cache counts.
    # The instrumentation that wrote the span. One emitter reports each call once.
    emitter: str = ""
