"""Sets tracing up on first use, and holds the process's one tracer."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from opentelemetry import context, trace

from hoptrace import _names, _settings
from hoptrace._guard import Guard

if TYPE_CHECKING:
    from hoptrace._delivery import Delivery
    from hoptrace._processor import Processor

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
    """
    settings = _settings.Settings(
        service=service,
        endpoint=_settings.traces_url(endpoint) if endpoint else None,
        store=_settings.store_path(store) if store else None,
        capture_content=capture_content,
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


def keep_quiet(span: trace.Span) -> None:
    if _processor is not None:
        _processor.keep_quiet(span.get_span_context().span_id)


def _start() -> trace.Tracer:
    # Imported here, so that importing hoptrace costs a program next to nothing.
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    from hoptrace._processor import Processor

    global _processor
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        is_unset = isinstance(provider, trace.ProxyTracerProvider)
        provider = TracerProvider(resource=Resource.create(_service()), shutdown_on_exit=False)
        if is_unset:
            trace.set_tracer_provider(provider)
    _processor = Processor(_delivery(), _tell_listeners)
    provider.add_span_processor(_processor)
    atexit.register(_processor.shutdown)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_processor.reset)
    return provider.get_tracer(_names.SCOPE)


def _tell_listeners(parent: context.Context | None) -> None:
    for listener in start_listeners:
        listener(parent)


def _service() -> dict[str, str]:
    name = _settings.current.service
    if not name and not {"OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES"} & os.environ.keys():
        name = Path(sys.argv[0]).stem.lstrip("-") if sys.argv else None
    return {"service.name": name} if name else {}


def _delivery() -> "Delivery":
    from hoptrace._delivery import Delivery

    url = _settings.current.endpoint
    if url is None and (endpoint := os.environ.get("HOPTRACE_ENDPOINT")):
        with Guard("use HOPTRACE_ENDPOINT, so spans go to the store"):
            url = _settings.traces_url(endpoint)
    return Delivery(_settings.store_path(_settings.current.store), url)
