"""Turns each span into a step. Only the modules here know vendors' names."""

from collections.abc import Callable, Iterator

from hoptrace import _names
from hoptrace_analysis.dialects import (
    adk,
    agent_framework,
    anthropic,
    autogen,
    crewai,
    events,
    genai,
    langfuse,
    langgraph,
    memo,
    messaging,
    monocle,
    openai_agents,
    openinference,
    openllmetry,
    otel,
    shim,
    smolagents,
    strands,
)
from hoptrace_analysis.model import Step
from hoptrace_analysis.spans import Span

# From the general to the particular: each may correct those before it, and ignores others' spans.
_DIALECTS: tuple[Callable[[Span, Step], None], ...] = (
    otel.read,
    messaging.read,
    genai.read,
    openinference.read,
    openllmetry.read,
    langfuse.read,
    monocle.read,
    anthropic.read,
    adk.read,
    agent_framework.read,
    autogen.read,
    crewai.read,
    langgraph.read,
    openai_agents.read,
    smolagents.read,
    strands.read,
    shim.read,
    events.read,
    memo.read,
)
_OWN = (otel.read, messaging.read, genai.read, shim.read, memo.read)


def read(span: Span) -> Iterator[Step]:
    """The span's step, then one for each evaluation among its events."""
    for each in (span, *events.evaluations(span)) if span.events else (span,):
        step = Step(each, each.start_ns, each.end_ns)
        for dialect in _OWN if each.scope == _names.SCOPE else _DIALECTS:
            dialect(each, step)
        yield step
