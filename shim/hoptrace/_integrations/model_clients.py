"""Turns on OpenInference's instrumentor for each model client that the program imports."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import wrapt
from opentelemetry.trace import TracerProvider

from hoptrace import _runtime
from hoptrace._capture.scrub import id_only, scrub_value
from hoptrace._guard import Guard, warn_once
from hoptrace._integrations import bedrock, exchange, http_clients, litellm, model_requests
from hoptrace._protocol import semconv


class _Client(NamedTuple):
    name: str  # Of its package in `openinference.instrumentation`.
    instrumentor: str
    before: Callable[[], None] = lambda: None
    after: Callable[[Any], None] = lambda _: None  # It is given the instrumentor.


_CLIENTS = {
    "openai": _Client(
        "openai", "OpenAIInstrumentor", after=lambda _: model_requests.patch("openai")
    ),
    "anthropic": _Client(
        "anthropic", "AnthropicInstrumentor", after=lambda _: model_requests.patch("anthropic")
    ),
    "litellm": _Client(
        "litellm", "LiteLLMInstrumentor", litellm.patch, litellm.rebind_imported_functions
    ),
    "google.genai": _Client("google_genai", "GoogleGenAIInstrumentor", model_requests.patch_google),
    "botocore.client": _Client(
        "bedrock", "BedrockInstrumentor", bedrock.patch, bedrock.instrument_existing_clients
    ),
}
# These are dropped: they repeat parts of `input.value` or `output.value` as hundreds of attributes.
_FLATTENED_PREFIXES = (
    "llm.input_messages.",
    "llm.output_messages.",
    "llm.tools.",
    "embedding.embeddings.",
)


def instrument(provider: TracerProvider) -> None:
    """Instrument each client now if it is already imported, and otherwise when it is."""
    exchange.tracer = provider.get_tracer(semconv.REQUEST_SCOPE)
    _runtime.span_start_hooks.append(exchange.on_span_start)
    http_clients.instrument()
    for module, client in _CLIENTS.items():
        hook = functools.partial(_instrument_client, client, provider)
        wrapt.register_post_import_hook(hook, module)


def _instrument_client(client: _Client, provider: TracerProvider, _: object) -> None:
    with Guard(f"trace the {client.name} client; record its calls with hoptrace.llm"):
        client.before()
        module = importlib.import_module(f"openinference.instrumentation.{client.name}")
        instrumentor = getattr(module, client.instrumentor)()
        if not instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.instrument(tracer_provider=provider, config=_trace_config())
        if not instrumentor.is_instrumented_by_opentelemetry:
            warn_once(client.name, f"this version of {client.name} is not traced; use hoptrace.llm")
        client.after(instrumentor)


def _trace_config() -> Any:
    from openinference.instrumentation import TraceConfig

    class ScrubbingConfig(TraceConfig):
        """Scrubs attributes as they are set, since the application's exporters see them too."""

        def mask(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
            if key.startswith(_FLATTENED_PREFIXES):
                return None
            value = super().mask(key, value, *args, **kwargs)
            scrubbed = scrub_value(key, value, is_prompt=key == "input.value")
            return id_only(value) if scrubbed is None and key == "output.value" else scrubbed

    return ScrubbingConfig()
