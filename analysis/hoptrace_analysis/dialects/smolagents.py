"""smolagents, as traced by OpenInference."""

import re
from collections.abc import Collection

from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_CACHED = re.compile(r"PromptTokensDetails\w*\([^()]*\bcached_tokens=(\d{1,12})\b")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "smolagents" in scope


def read(span: Span, step: Step) -> None:
    """The cache count appears only in the repr of the client's response, at the output's end."""
    request = step.request
    if request is None or request.usage.cache_read is not None:
        return
    counts = _CACHED.findall(text(span.attributes, "output.value") or "")
    if counts and int(counts[-1]) <= (request.usage.input or 0):
        request.usage = request.usage._replace(cache_read=int(counts[-1]))
    else:
        request.is_cache_unknown = True
