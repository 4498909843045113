"""Turns each span into a step. Only the modules here know vendors' names."""

from collections.abc import Callable
from functools import lru_cache

from hoptrace._protocol import semconv
from hoptrace_analysis.dialects import (
    adk,
    agent_framework,
    anthropic,
    autogen,
    crewai,
    expired,
    genai,
    langfuse,
    langgraph,
    log_records,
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
from hoptrace_analysis.model.span import Span

# From the general to the particular: each may correct those before it, and ignores others' spans.
# Each has `read(span, step)`, and may have `concerns(scope, keys)` to be spared most spans.
_DIALECTS = (
    *(otel, messaging, genai, openinference, openllmetry, langfuse, monocle, anthropic, adk),
    *(agent_framework, autogen, crewai, langgraph, openai_agents, smolagents, strands),
    *(shim, log_records, expired),
)
_OWN = (otel, messaging, genai, shim, expired)


def read(span: Span) -> list[Step]:
    """The span's step, then one for each evaluation among its events."""
    step = Step(span, span.start_ns, span.end_ns)
    for reader in _readers(span.scope, tuple(span.attributes)):
        reader(span, step)
    if not span.events:
        return [step]
    return [step, *(each for record in log_records.evaluations(span) for each in read(record))]


@lru_cache(maxsize=1024)
def _readers(scope: str, keys: tuple[str, ...]) -> list[Callable[[Span, Step], None]]:
    """An emitter writes few sets of keys, so this is seldom worked out."""
    present = set(keys)
    return [
        dialect.read
        for dialect in (_OWN if scope == semconv.SCOPE else _DIALECTS)
        if not hasattr(dialect, "concerns") or dialect.concerns(scope, present)
    ]
