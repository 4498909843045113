"""Finds the running LangChain step, whose span OpenInference's instrumentor never makes current."""

import sys

from opentelemetry import trace

from hoptrace._guard import Guard

_GUARD = Guard("find the running LangChain step")


def running_step() -> trace.Span | None:
    """Return the running step's span, unless the current span was started inside that step."""
    instrumentor = sys.modules.get("openinference.instrumentation.langchain")
    if instrumentor is None:
        return None
    with _GUARD:
        if not instrumentor.LangChainInstrumentor().is_instrumented_by_opentelemetry:
            return None
        step: trace.Span | None = instrumentor.get_current_span()
        current = trace.get_current_span()
        if step is None or not current.get_span_context().is_valid:
            return step
        is_same_trace = current.get_span_context().trace_id == step.get_span_context().trace_id
        if is_same_trace and getattr(current, "start_time", 0) <= getattr(step, "start_time", 0):
            return step
    return None
