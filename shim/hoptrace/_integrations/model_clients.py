"""Turns on OpenInference's instrumentors for the `openai` and `anthropic` clients, if imported."""

import functools
import importlib
from typing import Any

import wrapt
from opentelemetry.trace import TracerProvider

from hoptrace._capture.scrub import allowed
from hoptrace._guard import Guard, warn_once

_INSTRUMENTORS = {"openai": "OpenAIInstrumentor", "anthropic": "AnthropicInstrumentor"}
# Each repeats a part of `input.value` or `output.value`, as hundreds of attributes.
_FLATTENED = ("llm.input_messages.", "llm.output_messages.", "llm.tools.", "embedding.embeddings.")


def instrument(provider: TracerProvider) -> None:
    for client in _INSTRUMENTORS:
        wrapt.register_post_import_hook(functools.partial(_instrument, client, provider), client)


def _instrument(client: str, provider: TracerProvider, _: object) -> None:
    with Guard(f"trace the {client} client; record its calls with hoptrace.llm"):
        module = importlib.import_module(f"openinference.instrumentation.{client}")
        instrumentor = getattr(module, _INSTRUMENTORS[client])()
        if instrumentor.is_instrumented_by_opentelemetry:
            return
        instrumentor.instrument(tracer_provider=provider, config=_config())
        if not instrumentor.is_instrumented_by_opentelemetry:
            warn_once(client, f"this version of {client} is not traced; use hoptrace.llm")


def _config() -> Any:
    from openinference.instrumentation import TraceConfig

    class Config(TraceConfig):
        """Masks at the source, since the application's own exporters get these spans too."""

        def mask(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
            if key.startswith(_FLATTENED):
                return None
            value = super().mask(key, value, *args, **kwargs)
            return allowed(key, value) if isinstance(value, str) else value

    return Config()
