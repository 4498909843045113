"""Propagates the current trace context into threads, executors and child processes."""

import copy
import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from opentelemetry import context, trace

from hoptrace import _runtime, _settings
from hoptrace._guard import Guard
from hoptrace._patching import set_patch
from hoptrace._protocol import headers
from hoptrace._tracing import spans, turns
from hoptrace._tracing.deferred_work import DeferredWork

_GUARD = Guard("propagate the trace to threads and processes")
_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")


def install() -> None:
    """Patch each module now if it is imported, and otherwise when it is."""
    import wrapt  # Imported here, so that `import hoptrace` stays fast.

    with _GUARD:
        for module in _PATCHES:
            wrapt.register_post_import_hook(_patch_module, module)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_after_fork)


def apply_settings() -> None:
    for name in _PATCHES.keys() & sys.modules.keys():
        _patch_module(sys.modules[name])


def _patch_module(module: ModuleType) -> None:
    class_name, methods, wrapper, kinds = _PATCHES[module.__name__]
    is_on = any(getattr(_settings.current, f"patch_{kind}") for kind in kinds)
    for method in methods:
        with _GUARD:
            set_patch(getattr(module, class_name), method, wrapper, is_on)


def _run_in_context(
    trace_context: context.Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    token = context.attach(trace_context)
    try:
        return function(*args, **kwargs)
    finally:
        context.detach(token)


def _as_job(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function for a pool's thread, so that it runs as part of the current run."""
    trace_context, request = context.get_current(), DeferredWork()

    def job(*args: Any, **kwargs: Any) -> Any:
        work = copy.copy(request)  # A pool's `map` calls this once for each item.
        try:
            return _run_in_context(work.mark(trace_context), function, *args, **kwargs)
        finally:
            work.finish()

    return job


def _start_thread(start: Any, thread: Any) -> Any:
    if spans.in_trace():
        trace_context, run = context.get_current(), thread.run

        def run_traced() -> None:
            del thread.run  # Break the reference cycle between the thread and this function.
            _run_in_context(trace_context, run)

        thread.run = run_traced
    return start(thread)


def _submit_to_threads(submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # Another interpreter gets its work by pickle, and has no access to this one's context.
    if any(base.__name__ == "InterpreterPoolExecutor" for base in type(pool).__mro__):
        return submit(pool, function, *args, **kwargs)
    # Submit in an empty context: a pool's threads outlive the trace that happens to start them.
    return _run_in_context(context.Context(), submit, pool, _as_job(function), *args, **kwargs)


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
    if any(base.__name__ == "ThreadPool" for base in type(pool).__mro__):
        if _settings.current.patch_threads:
            func = _as_job(func)
    elif _settings.current.patch_processes:
        func = _ChildProcessCall(func)
    return apply(pool, func, *args, **kwargs)


def _after_fork() -> None:
    """Keep the child under the current span but outside its turn, which only the parent may end."""
    context.attach(turns.context_without_turn())


# By module: the class, its methods, their wrapper, and the kinds of worker that they start.
_PATCHES: dict[str, tuple[str, tuple[str, ...], Callable[..., Any], tuple[str, ...]]] = {
    "threading": ("Thread", ("start",), _start_thread, ("threads",)),
    "concurrent.futures.thread": (
        "ThreadPoolExecutor",
        ("submit",),
        _submit_to_threads,
        ("threads",),
    ),
    "concurrent.futures.process": (
        "ProcessPoolExecutor",
        ("submit",),
        _submit_to_processes,
        ("processes",),
    ),
    "multiprocessing.process": ("BaseProcess", ("start",), _start_process, ("processes",)),
    "multiprocessing.pool": ("Pool", _POOL_METHODS, _apply_in_pool, ("threads", "processes")),
}
