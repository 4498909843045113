"""Holds the process's tracer and span processor, and starts them on first use.

Higher layers import this module, so it reaches them only through the lists of hooks below.
"""

import atexit
import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
# Called once, in order, when tracing starts.
startup_hooks: list[Callable[[trace.TracerProvider], None]] = []
# Called for every span, including other libraries': with its parent context, and when it ends.
span_start_hooks: list[Callable[[Any, context.Context | None], None]] = []
span_end_hooks: list[Callable[[Any], None]] = []
# Called before the last spans are saved.
shutdown_hooks: list[Callable[[], None]] = []


def configure(settings: _settings.Settings) -> None:
    """Flush the spans that ended under the old settings, apply the new ones, and start tracing."""
    with _lock:
        force_flush()
        _settings.current = settings
        if _processor is not None:
            _processor.delivery = _create_delivery()
            exit_hooks.patch_os_exit(_shutdown)
        handle_sigterm()
        tracer()


def force_flush(timeout_s: float = 10.0) -> bool:
    return _processor is None or _processor.force_flush(int(timeout_s * 1000))


def tracer() -> trace.Tracer:
    """Return the tracer, starting it if needed. If it cannot start, it records nothing."""
    global _tracer
    if _tracer is None:
        with _lock:
            if _tracer is None:
                new_tracer: trace.Tracer = trace.NoOpTracer()
                with Guard("start tracing"):
                    new_tracer = _start_tracing()
                _tracer = new_tracer
    return _tracer


def set_idle(span: trace.Span, is_idle: bool) -> None:
    """Mark or unmark a worker's span as idle. See `Processor.set_idle`."""
    if _processor is not None and span.is_recording():
        _processor.set_idle(span.get_span_context().span_id, is_idle)


def handle_sigterm() -> None:
    """Hook SIGTERM early. Decorators usually run on the main thread; the first span may not."""
    exit_hooks.handle_sigterm(_shutdown)


def settings_for_child() -> _settings.Settings:
    """Return picklable settings for a child process.

    A spawned process does not run its parent's `init`, but must use the same store and redaction.
    """
    settings = _settings.current
    if _processor is not None:
        settings = replace(settings, store=_processor.delivery.store)
    try:
        pickle.dumps(settings)
    except Exception:
        # The child cannot apply a rule that cannot be pickled, so it must capture no content.
        return replace(settings, redactors=(), capture_content=False, has_lost_redactors=True)
    return settings


def inherit_settings(settings: _settings.Settings) -> None:
    """Apply the parent's settings, except for those that an `init` in this process has set."""
    with _lock:
        if _tracer is None:
            _settings.current = settings
            tracer()
        elif (merged := _settings.current.with_defaults_from(settings)) != _settings.current:
            configure(merged)


def _shutdown() -> None:
    if _processor is not None:
        for hook in shutdown_hooks:
            hook()
        _processor.shutdown()


def _start_tracing() -> trace.Tracer:
    if _settings.is_disabled():
        return trace.NoOpTracer()
    # Imported here, so that `import hoptrace` stays fast.
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider

    from hoptrace._export import sampling
    from hoptrace._export.ids import IdGenerator
    from hoptrace._export.processor import Processor

    global _processor
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        is_unset = isinstance(provider, trace.ProxyTracerProvider)
        provider = TracerProvider(
            sampler=None if sampling.is_set_in_environment() else sampling.Sampler(None),
            id_generator=IdGenerator(),
            resource=Resource.create(_service_attributes()),
            # At the default limit of 128, a long chat's flattened messages evict its usage.
            span_limits=SpanLimits(max_span_attributes=_MAX_ATTRIBUTES, max_links=_MAX_ATTRIBUTES),
        )
        if is_unset:
            trace.set_tracer_provider(provider)
    sampler = sampling.description_if_lossy(sampling.chosen_sampler(provider))
    _processor = Processor(_create_delivery(), span_start_hooks, span_end_hooks, sampler)
    provider.add_span_processor(_processor)
    atexit.register(_shutdown)
    exit_hooks.patch_os_exit(_shutdown)
    handle_sigterm()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    shim_provider = sampling.ShimTracerProvider(provider)
    for hook in startup_hooks:
        hook(shim_provider)
    return shim_provider.get_tracer(semconv.SCOPE)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    if _processor is not None:
        _processor.reset()


def _service_attributes() -> dict[str, str]:
    name = _settings.current.service
    if not name and not {"OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES"} & os.environ.keys():
        name = Path(sys.argv[0]).stem.lstrip("-") if sys.argv else None
    return {"service.name": name} if name else {}


def _create_delivery() -> "Delivery":
    from hoptrace._export.delivery import Delivery

    url = _settings.current.endpoint
    endpoint = os.environ.get("HOPTRACE_ENDPOINT") or _settings.store_url(_settings.current.store)
    if url is None and endpoint:
        with Guard("use HOPTRACE_ENDPOINT, so spans go to the local store"):
            url = _settings.traces_url(endpoint)
    return Delivery(_settings.store_path(_settings.current.store), url)
