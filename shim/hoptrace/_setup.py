"""`init` and `flush`, and the list of what is switched on when tracing starts.

`_runtime` starts the tracer on first use, but is below the code that has to start with it. This
module is above both, and connects them by registering start-up hooks.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from opentelemetry import trace

from hoptrace import _runtime, _settings
from hoptrace._tracing import propagation


def init(
    *,
    service: str | None = None,
    endpoint: str | None = None,
    store: str | os.PathLike[str] | None = None,
    capture_content: bool | None = None,
    redact: _settings.RedactionRule | Iterable[_settings.RedactionRule] | None = None,
    instrument_clients: bool | None = None,
    patch_threads: bool | None = None,
    patch_processes: bool | None = None,
    patch_exit: bool | None = None,
) -> None:
    """Configure tracing. This is optional: without it, spans go to the store in `./.hoptrace`.

    A later call changes only the settings that it is given. Each switch is on until it is set.

    Args:
        service: The `service.name` of this process; by default the script's name. It takes effect
            only before the first span, and only if the application has set no TracerProvider.
        endpoint: A collector's URL; by default `HOPTRACE_ENDPOINT`. Spans that cannot be sent to it
            wait in the store's spool.
        store: The store's folder; by default `HOPTRACE_STORE`, or else `./.hoptrace`. Given
            alone, it also replaces the `endpoint` of an earlier call.
        capture_content: If false, keep only the sizes and digests of arguments and payloads.
        redact: What to mask besides API keys: a regular expression, a function from text to
            text, or several of either. They replace the rules of an earlier call.
        instrument_clients: If false, do not trace model clients, or watch for their requests. It
            takes effect only before the first span.
        patch_threads: If false, leave `threading` and thread pools alone. Work in a new thread is
            then outside the run, unless you pass it the context.
        patch_processes: The same, for `multiprocessing` and process pools.
        patch_exit: If false, leave `os._exit` and SIGTERM alone. Call `flush` before either.
    """
    endpoint = endpoint or (_settings.store_url(store) if store else None)
    arguments: dict[str, Any] = {
        "service": service,
        "store": _settings.store_path(store) if store else None,
        "capture_content": capture_content,
        "instrument_clients": instrument_clients,
        "redactors": None if redact is None else _settings.compile_redactors(redact),
        "patch_threads": patch_threads,
        "patch_processes": patch_processes,
        "patch_exit": patch_exit,
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    if endpoint or store:
        given["endpoint"] = _settings.traces_url(endpoint) if endpoint else None
    _runtime.configure(replace(_settings.current, **given))
    if not _settings.is_disabled():
        propagation.apply_settings()


def flush(timeout: float = 10.0) -> bool:
    """Wait until every ended span is in the collector or the spool. Return False if any is lost."""
    return _runtime.force_flush(timeout)


def _install_propagation(_: trace.TracerProvider) -> None:
    propagation.install()


def _instrument_model_clients(provider: trace.TracerProvider) -> None:
    if _settings.current.instrument_clients:
        from hoptrace._integrations import model_clients  # Imported late to keep the import light.

        model_clients.instrument(provider)


_runtime.startup_hooks.extend([_install_propagation, _instrument_model_clients])
