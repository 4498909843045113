"""smolagents, as traced by OpenInference."""

from collections.abc import Collection

from hoptrace_analysis.model import Coverage, Step
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "smolagents" in scope


def read(span: Span, step: Step) -> None:
    """The cache count appears only in the repr of the client's response, at the output's end."""
    if step.request:
        step.request.is_cache_unknown = step.request.usage.cache_read is None
    step.coverage = Coverage.OWN
