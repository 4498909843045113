"""Decides which spans are exported: all of them, unless the user has chosen a sampler."""

import os
from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer, TracerProvider, sampling
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, SamplingResult

from hoptrace._export.ids import IdGenerator
from hoptrace._protocol import links as _links
from hoptrace._protocol import semconv


def is_set_in_environment() -> bool:
    return bool(os.environ.get("OTEL_TRACES_SAMPLER", "").strip())


def chosen_sampler(provider: TracerProvider) -> sampling.Sampler | None:
    """Return the provider's sampler, unless that is only a default."""
    sampler = provider.sampler
    is_default = sampler is sampling.DEFAULT_ON and not is_set_in_environment()
    return None if is_default or isinstance(sampler, Sampler) else sampler


def description_if_lossy(sampler: sampling.Sampler | None) -> str | None:
    keeps_all = sampler in (None, sampling.ALWAYS_ON) or getattr(sampler, "rate", None) == 1
    return None if sampler is None or keeps_all else sampler.get_description()


class Sampler(sampling.Sampler):
    """Follows the user's sampler if there is one, and otherwise keeps every span.

    OpenTelemetry's default drops all the work under an unsampled caller, such as a cloud proxy.
    """

    def __init__(self, chosen: sampling.Sampler | None) -> None:
        self._chosen = chosen

    def get_description(self) -> str:
        return self._chosen.get_description() if self._chosen else "AlwaysOnSampler"

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: trace.SpanKind | None = None,
        attributes: Any = None,
        links: Sequence[trace.Link] | None = None,
        trace_state: trace.TraceState | None = None,
    ) -> SamplingResult:
        parent = trace.get_current_span(parent_context).get_span_context()
        trace_state = parent.trace_state if parent.is_valid else None
        starts_nested_run = bool(links and _links.is_enclosing(links[0]))
        if links and starts_nested_run:
            # The run has a trace of its own, but a parent-based sampler should follow its caller.
            parent_context = trace.set_span_in_context(trace.NonRecordingSpan(links[0].context))
            trace_state = _links.trace_state_for(links)
        if self._chosen is None:
            if parent.is_valid and not parent.trace_flags.sampled:
                attributes = {**(attributes or {}), semconv.UNSAMPLED_PARENT: True}
            return SamplingResult(Decision.RECORD_AND_SAMPLE, attributes, trace_state)
        result = self._chosen.should_sample(parent_context, trace_id, name, kind, attributes, links)
        if result.decision is not Decision.RECORD_AND_SAMPLE:
            # Record it without exporting it, so that a spending cap still sees its cost.
            return SamplingResult(Decision.RECORD_ONLY, attributes, trace_state)
        return SamplingResult(
            result.decision,
            result.attributes,
            trace_state if starts_nested_run else result.trace_state,
        )


class ShimTracerProvider(trace.TracerProvider):
    """Gives out a provider's tracers with the shim's sampler and ids. Its others are unchanged."""

    def __init__(self, provider: TracerProvider) -> None:
        self._provider = provider
        self._sampler = Sampler(chosen_sampler(provider))

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        tracer = self._provider.get_tracer(*args, **kwargs)
        if isinstance(tracer, Tracer):
            tracer.sampler = self._sampler
            if type(tracer.id_generator) is RandomIdGenerator:
                tracer.id_generator = IdGenerator()
        return tracer
