"""Instrumentations of Anthropic's client."""

from collections.abc import Collection

from hoptrace._protocol import semconv
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.span import STATUS_OK, Span

_STOP_REASONS = ("anthropic.message.stop_reason", "llm.finish_reason", semconv.FINISH_REASONS)
_PLACEHOLDER_TOKENS = 10


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "anthropic" in scope


def read(span: Span, step: Step) -> None:
    """Treat an abandoned stream's output count as unknown.

    A stream starts by reporting a token or so of output, and only gives the real count at its end.
    """
    request = step.request
    if request is None or request.usage.output is None:
        return
    has_stopped = any(span.attributes.get(key) for key in _STOP_REASONS)
    if (
        not has_stopped
        and span.status_code != STATUS_OK
        and request.usage.output < _PLACEHOLDER_TOKENS
    ):
        request.usage = request.usage._replace(output=None)
