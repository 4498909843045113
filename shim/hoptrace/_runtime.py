"""Sets tracing up on first use, and holds the process's one tracer."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from opentelemetry import context, trace

from hoptrace import _settings
from hoptrace._export import exit_hooks
from hoptrace._guard import Guard
from hoptrace._protocol import semconv

if TYPE_CHECKING:
    from hoptrace._export.delivery import Delivery
    from hoptrace._export.processor import Processor

_MAX_ATTRIBUTES = 10_000
_lock = threading.RLock()
_tracer: trace.Tracer | None = None
_processor: "Processor | None" = None
# Told of every span that starts, whoever starts it.
start_listeners: list[Callable[[context.Context | None], None]] = []


def init(
    *,
    service: str | None = None,
    endpoint: str | None = None,
    store: str | os.PathLike[str] | None = None,
    capture_content: bool = True,
    redact: _settings.Rule | Iterable[_settings.Rule] | None = None,
    instrument_clients: bool = True,
) -> None:
    """Configure tracing. Optional: without it, spans go to the store in `./.hoptrace`.

    Args:
        service: The `service.name` of this process; by default the script's name. It counts only
            before the first span, and only if the application has no TracerProvider of its own.
        endpoint: A collector's URL; by default `HOPTRACE_ENDPOINT`. Spans that it does not take
            wait in the store.
        store: The store's folder; by default `HOPTRACE_STORE`, else `./.hoptrace`.
        capture_content: If false, keep only the sizes and digests of arguments and payloads.
        redact: What to mask besides API keys: a regular expression, a function from text to
            text, or several of either.
        instrument_clients: If false, leave the `openai` and `anthropic` clients alone. It counts
            only before the first span.
    """
    endpoint = endpoint or (_settings.store_url(store) if store else None)
    settings = _settings.Settings(
        service=service,
        endpoint=_settings.traces_url(endpoint) if endpoint else None,
        store=_settings.store_path(store) if store else None,
        capture_content=capture_content,
        instrument_clients=instrument_clients,
        redactors=_settings.redactors(redact),
    )
    with _lock:
        flush()
        _settings.current = settings
        if _processor is not None:
            _processor.delivery = _delivery()
        tracer()


def flush(timeout: float = 10.0) -> bool:
    """Wait until every ended span is with the collector or in the spool. False if any was lost."""
    return _processor is None or _processor.force_flush(int(timeout * 1000))


def tracer() -> trace.Tracer:
    global _tracer
    if _tracer is None:
        with _lock:
            if _tracer is None:
                started: trace.Tracer = trace.NoOpTracer()
                with Guard("start tracing"):
                    started = _start()
                _tracer = started
    return _tracer


def keep_quiet(span: trace.Span, is_quiet: bool) -> None:
    if _processor is not None and span.is_recording():
        _processor.keep_quiet(span.get_span_context().span_id, is_quiet)


def prepare() -> None:
    """For decorators, which usually run on the main thread, where signals can be hooked."""
    exit_hooks.watch_sigterm(_shutdown)


def settings_for_child() -> _settings.Settings:
    """A spawned process does not run its parent's `init`, yet must keep to its store and rules."""
    settings = _settings.current
    if _processor is not None:
        settings = replace(settings, store=_processor.delivery.store)
    try:
        pickle.dumps(settings)
    except Exception:
        # A rule that cannot be sent cannot be kept to, except by sending no content at all.
        return replace(settings, redactors=(), capture_content=False)
    return settings


def adopt(settings: _settings.Settings) -> None:
    """Take the parent's settings, unless this process has forked from it or has its own."""
    with _lock:
        if _tracer is None:
            _settings.current = settings
            tracer()


def _shutdown() -> None:
    if _processor is not None:
        _processor.shutdown()


def _start() -> trace.Tracer:
    if _settings.is_disabled():
        return trace.NoOpTracer()
    # Imported here, so that importing hoptrace costs a program next to nothing.
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider

    from hoptrace._export.processor import Processor
    from hoptrace._integrations import model_clients
    from hoptrace._tracing import propagation

    global _processor
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        is_unset = isinstance(provider, trace.ProxyTracerProvider)
        provider = TracerProvider(
            resource=Resource.create(_service()),
            shutdown_on_exit=False,
            # At the default of 128, a long chat's flattened messages push its usage out.
            span_limits=SpanLimits(max_span_attributes=_MAX_ATTRIBUTES, max_links=_MAX_ATTRIBUTES),
        )
        if is_unset:
            trace.set_tracer_provider(provider)
    _processor = Processor(_delivery(), _tell_listeners)
    provider.add_span_processor(_processor)
    exit_hooks.watch(_shutdown)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    propagation.install()
    if _settings.current.instrument_clients:
        model_clients.instrument(provider)
    return provider.get_tracer(semconv.SCOPE)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    if _processor is not None:
        _processor.reset()


def _tell_listeners(parent: context.Context | None) -> None:
    for listener in start_listeners:
        listener(parent)


def _service() -> dict[str, str]:
    name = _settings.current.service
    if not name and not {"OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES"} & os.environ.keys():
        name = Path(sys.argv[0]).stem.lstrip("-") if sys.argv else None
    return {"service.name": name} if name else {}


def _delivery() -> "Delivery":
    from hoptrace._export.delivery import Delivery

    url = _settings.current.endpoint
    endpoint = os.environ.get("HOPTRACE_ENDPOINT") or _settings.store_url(_settings.current.store)
    if url is None and endpoint:
        with Guard("use HOPTRACE_ENDPOINT, so spans go to the store"):
            url = _settings.traces_url(endpoint)
    return Delivery(_settings.store_path(_settings.current.store), url)
