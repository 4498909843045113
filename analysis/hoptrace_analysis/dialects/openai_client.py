"""OpenInference's instrumentor of the `openai` client, which makes a model call of any request."""

import re
from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.span import Span

# A span is named for the type of its response.
_BILLED_TYPES = re.compile(
    r"Completion|Embedding|Transcription|Translation|Image|Video|Decision|Run\b|Batch\b|Binary"
    r"|^(Parsed|Compacted|Beta)*Response\b"
)


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "openinference.instrumentation.openai"


def read(span: Span, step: Step) -> None:
    if (request := step.request) is None:
        return
    if not _BILLED_TYPES.search(span.name) and request.usage.output is None:
        step.role, step.request = Role.OTHER, None
    elif span.attributes.get("input.value") == "{}":  # A request with no body only fetches.
        request.is_lookup = True
