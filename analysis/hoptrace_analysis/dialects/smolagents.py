"""smolagents, as traced by OpenInference."""

from collections.abc import Collection

from hoptrace._protocol.attribute_values import cached_tokens_in_repr
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "smolagents" in scope


def read(span: Span, step: Step) -> None:
    """The cache count appears only in the repr of the client's response, at the output's end."""
    request = step.request
    if request is None or request.usage.cache_read is not None:
        return
    cached = cached_tokens_in_repr(span.attributes.get("output.value"))
    if cached is not None and cached <= (request.usage.input or 0):
        request.usage = request.usage._replace(cache_read=cached)
    else:
        request.is_cache_unknown = True
