"""Instrumentations of Anthropic's client."""

from collections.abc import Collection

from hoptrace._pricing.conventions import without_placeholder_output
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.span import STATUS_OK, Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "anthropic" in scope and "claude_code" not in scope  # That one reports final counts.


def read(span: Span, step: Step) -> None:
    if request := step.request:
        is_ok = span.status_code == STATUS_OK
        request.usage = without_placeholder_output(request.usage, span.attributes, is_ok)
