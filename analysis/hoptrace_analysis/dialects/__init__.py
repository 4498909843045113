"""Dialects turn spans into steps. There is one module for each emitter or convention.

A dialect has `read(span, step)`, which fills in the step and ignores other emitters' spans. It may
also have `applies_to(scope, keys)`, a quick test that spares it most spans.
"""

from collections.abc import Callable
from functools import lru_cache

from hoptrace._protocol import semconv
from hoptrace_analysis.dialects import (
    adk,
    ag2,
    agent_framework,
    agent_names,
    agno,
    anthropic,
    autogen,
    beeai,
    claude,
    claude_code,
    codex,
    control_flow,
    crewai,
    dspy,
    expired,
    genai,
    haystack,
    langfuse,
    langgraph,
    langsmith,
    litellm,
    llamaindex,
    log_records,
    messaging,
    missing_scope,
    mlflow,
    monocle,
    openai_agents,
    openai_client,
    openclaw,
    openinference,
    openllmetry,
    otel,
    run_labels,
    semantic_kernel,
    shim,
    smolagents,
    strands,
    tags,
    transcripts,
    usage,
    vercel,
)
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.span import Span

# From the most general to the most specific: each may correct the ones before it. Those before
# `usage` say which spans are model calls, and those after it correct the counts that it has read.
_DIALECTS = (
    *(otel, run_labels, messaging, genai, openinference, openllmetry, langfuse, langsmith, mlflow),
    *(claude_code, codex, openclaw, transcripts),
    *(monocle, ag2, agno, beeai, claude, dspy, haystack, litellm, llamaindex, vercel),
    usage,
    *(anthropic, adk, agent_framework, autogen, crewai, langgraph, openai_agents),
    *(openai_client, semantic_kernel, smolagents, strands, agent_names),
    *(tags, shim, control_flow, log_records, expired),
)
_SHIM_DIALECTS = (otel, run_labels, messaging, genai, usage, shim, control_flow, expired)


def read(span: Span) -> list[Step]:
    """Return the span's step, followed by a step for each evaluation that it carries."""
    step = Step(span, span.start_ns, span.end_ns)
    for reader in _readers(span.scope or missing_scope.guess(span), tuple(span.attributes)):
        reader(span, step)
    if not span.events and span.attributes.keys().isdisjoint(openinference.FEEDBACK_KEYS):
        return [step]
    records = log_records.evaluations(span) + openinference.feedback(span)
    return [step, *(each for record in records for each in read(record))]


@lru_cache(maxsize=1024)
def _readers(scope: str, keys: tuple[str, ...]) -> list[Callable[[Span, Step], None]]:
    """The dialects that apply. An emitter writes few distinct sets of keys, so this is cached."""
    present = set(keys)
    return [
        dialect.read
        for dialect in (_SHIM_DIALECTS if scope == semconv.SCOPE else _DIALECTS)
        if not hasattr(dialect, "applies_to") or dialect.applies_to(scope, present)
    ]
