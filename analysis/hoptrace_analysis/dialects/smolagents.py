"""smolagents, as OpenInference writes it."""

import re
from collections.abc import Collection

from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_CACHED = re.compile(r"PromptTokensDetails\w*\([^()]*\bcached_tokens=(\d{1,12})\b")


def concerns(scope: str, keys: Collection[str]) -> bool:
    return "smolagents" in scope


def read(span: Span, step: Step) -> None:
    """Its cache count is only in the repr of the client's response, at the end of the output."""
    request = step.request
    if request is None or request.usage.cache_read is not None:
        return
    found = _CACHED.findall(text(span.attributes, "output.value") or "")
    if found and int(found[-1]) <= (request.usage.input or 0):
        request.usage = request.usage._replace(cache_read=int(found[-1]))
    else:
        request.is_cache_unknown = True
