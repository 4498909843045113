"""Propagates the current trace context into threads, executors and child processes."""

import functools
import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._protocol import headers
from hoptrace._tracing import spans, turns

_GUARD = Guard("propagate the trace to threads and processes")
_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")


def install() -> None:
    """Patch `threading` now, and each executor and process module when it is imported."""
    import wrapt  # Imported here, so that `import hoptrace` stays fast.

    with _GUARD:
        _patch(threading.Thread, "start", _start_thread)
        for module, hook in _IMPORT_HOOKS.items():
            wrapt.register_post_import_hook(hook, module)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_after_fork)


def _patch(cls: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method with `wrapper`, which gets the original method as its first argument."""
    with _GUARD:
        original = getattr(cls, name)

        @functools.wraps(original)
        def patched(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return wrapper(original, self, *args, **kwargs)

        setattr(cls, name, patched)


def _run_in_context(
    trace_context: context.Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    token = context.attach(trace_context)
    try:
        return function(*args, **kwargs)
    finally:
        context.detach(token)


def _start_thread(start: Any, thread: Any) -> Any:
    if spans.in_trace():
        trace_context, run = context.get_current(), thread.run

        def run_traced() -> None:
            del thread.run  # Break the reference cycle between the thread and this function.
            _run_in_context(trace_context, run)

        thread.run = run_traced
    return start(thread)


def _submit_to_threads(submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    work = functools.partial(_run_in_context, context.get_current(), function)
    # Submit in an empty context: a pool's threads outlive the trace that happens to start them.
    return _run_in_context(context.Context(), submit, pool, work, *args, **kwargs)


class _ChildProcessCall:
    """Wraps a function to run in another process, with the parent's settings and current span."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._headers = headers.build(trace.get_current_span(), None, None, None)
        self._settings = _runtime.settings_for_child()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        _runtime.inherit_settings(self._settings)
        origin = headers.parse(self._headers)
        trace_context = spans.parent_context(origin.span) if origin else context.Context()
        return _run_in_context(trace_context, self._function, *args, **kwargs)


def _start_process(start: Any, process: Any) -> Any:
    process.run = _ChildProcessCall(
        vars(process).get("run") or functools.partial(type(process).run, process)
    )
    try:
        return start(process)
    finally:
        del process.run


def _submit_to_processes(
    submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    return _run_in_context(
        context.Context(), submit, pool, _ChildProcessCall(function), *args, **kwargs
    )


def _apply_in_pool(apply: Any, pool: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
    if type(pool).__name__ == "ThreadPool":
        return apply(
            pool, functools.partial(_run_in_context, context.get_current(), func), *args, **kwargs
        )
    return apply(pool, _ChildProcessCall(func), *args, **kwargs)


def _patch_pool(module: ModuleType) -> None:
    for name in _POOL_METHODS:
        _patch(module.Pool, name, _apply_in_pool)


def _after_fork() -> None:
    """Keep the child under the current span but outside its turn, which only the parent may end."""
    context.attach(turns.context_without_turn())


_IMPORT_HOOKS: dict[str, Callable[[ModuleType], None]] = {
    "concurrent.futures.thread": lambda module: _patch(
        module.ThreadPoolExecutor, "submit", _submit_to_threads
    ),
    "concurrent.futures.process": lambda module: _patch(
        module.ProcessPoolExecutor, "submit", _submit_to_processes
    ),
    "multiprocessing.process": lambda module: _patch(module.BaseProcess, "start", _start_process),
    "multiprocessing.pool": _patch_pool,
}
