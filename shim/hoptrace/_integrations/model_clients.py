"""Turns on OpenInference's instrumentors for the `openai` and `anthropic` clients, if imported."""

import functools
import importlib
from typing import Any

import wrapt
from opentelemetry.trace import TracerProvider

from hoptrace._capture.scrub import id_only, scrub_value
from hoptrace._guard import Guard, warn_once
from hoptrace._integrations import model_requests

_INSTRUMENTORS = {"openai": "OpenAIInstrumentor", "anthropic": "AnthropicInstrumentor"}
# These are dropped: they repeat parts of `input.value` or `output.value` as hundreds of attributes.
_FLATTENED_PREFIXES = (
    "llm.input_messages.",
    "llm.output_messages.",
    "llm.tools.",
    "embedding.embeddings.",
)


def instrument(provider: TracerProvider) -> None:
    """Instrument each client now if it is already imported, and otherwise when it is."""
    for client in _INSTRUMENTORS:
        wrapt.register_post_import_hook(
            functools.partial(_instrument_client, client, provider), client
        )


def _instrument_client(client: str, provider: TracerProvider, _: object) -> None:
    with Guard(f"trace the {client} client; record its calls with hoptrace.llm"):
        module = importlib.import_module(f"openinference.instrumentation.{client}")
        instrumentor = getattr(module, _INSTRUMENTORS[client])()
        if not instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.instrument(tracer_provider=provider, config=_trace_config())
        if not instrumentor.is_instrumented_by_opentelemetry:
            warn_once(client, f"this version of {client} is not traced; use hoptrace.llm")
        model_requests.patch(client)


def _trace_config() -> Any:
    from openinference.instrumentation import TraceConfig

    class ScrubbingConfig(TraceConfig):
        """Scrubs attributes as they are set, since the application's exporters see them too."""

        def mask(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
            if key.startswith(_FLATTENED_PREFIXES):
                return None
            value = super().mask(key, value, *args, **kwargs)
            scrubbed = scrub_value(key, value)
            return id_only(value) if scrubbed is None and key == "output.value" else scrubbed

    return ScrubbingConfig()
