"""Turns each span into a step. Only the modules here know vendors' names."""

from collections.abc import Callable

from hoptrace_analysis.dialects import (
    anthropic,
    autogen,
    genai,
    langgraph,
    messaging,
    openai_agents,
    openinference,
    otel,
    shim,
)
from hoptrace_analysis.model import Step
from hoptrace_analysis.spans import Span

# From the general to the particular: each may correct those before it, and ignores others' spans.
_DIALECTS: tuple[Callable[[Span, Step], None], ...] = (
    otel.read,
    messaging.read,
    genai.read,
    openinference.read,
    anthropic.read,
    openai_agents.read,
    langgraph.read,
    autogen.read,
    shim.read,
)


def read(span: Span) -> Step:
    step = Step(span, span.start_ns, span.end_ns)
    for dialect in _DIALECTS:
        dialect(span, step)
    return step
