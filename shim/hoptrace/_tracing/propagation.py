"""Makes the current trace follow work into threads, executors and child processes."""

import functools
import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt
from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._protocol import headers
from hoptrace._tracing import spans, turns

_INSTALLING = Guard("follow threads and processes")
_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")


def install() -> None:
    with _INSTALLING:
        _patch(threading.Thread, "start", _start_thread)
        for module, hook in _HOOKS.items():
            wrapt.register_post_import_hook(hook, module)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_after_fork)


def _patch(kind: type, name: str, wrapper: Callable[..., Any]) -> None:
    with _INSTALLING:
        original = getattr(kind, name)

        @functools.wraps(original)
        def patched(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return wrapper(original, self, *args, **kwargs)

        setattr(kind, name, patched)


def _within(
    within: context.Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    token = context.attach(within)
    try:
        return function(*args, **kwargs)
    finally:
        context.detach(token)


def _start_thread(start: Any, thread: Any) -> Any:
    if spans.in_trace():
        within, run = context.get_current(), thread.run

        def run_within() -> None:
            del thread.run  # Or the thread would refer to itself.
            _within(within, run)

        thread.run = run_within
    return start(thread)


def _submit_to_threads(submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    work = functools.partial(_within, context.get_current(), function)
    # A pool's threads outlive the trace that happens to start them.
    return _within(context.Context(), submit, pool, work, *args, **kwargs)


class _InChild:
    """A function that runs in another process, under the span that was current here."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._headers = headers.write(trace.get_current_span(), None, None, None)
        self._settings = _runtime.settings_for_child()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        _runtime.adopt(self._settings)
        origin = headers.read(self._headers)
        within = spans.under(origin.span) if origin else context.Context()
        return _within(within, self._function, *args, **kwargs)


def _start_process(start: Any, process: Any) -> Any:
    process.run = _InChild(
        vars(process).get("run") or functools.partial(type(process).run, process)
    )
    try:
        return start(process)
    finally:
        del process.run


def _submit_to_processes(
    submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    return _within(context.Context(), submit, pool, _InChild(function), *args, **kwargs)


def _apply_in_pool(apply: Any, pool: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
    if type(pool).__name__ == "ThreadPool":
        return apply(pool, functools.partial(_within, context.get_current(), func), *args, **kwargs)
    return apply(pool, _InChild(func), *args, **kwargs)


def _patch_pool(module: ModuleType) -> None:
    for name in _POOL_METHODS:
        _patch(module.Pool, name, _apply_in_pool)


def _after_fork() -> None:
    """The child goes on under the current span, but only the parent may end that span's turn."""
    context.attach(turns.without_turn())


_HOOKS: dict[str, Callable[[ModuleType], None]] = {
    "concurrent.futures.thread": lambda m: _patch(
        m.ThreadPoolExecutor, "submit", _submit_to_threads
    ),
    "concurrent.futures.process": lambda m: _patch(
        m.ProcessPoolExecutor, "submit", _submit_to_processes
    ),
    "multiprocessing.process": lambda m: _patch(m.BaseProcess, "start", _start_process),
    "multiprocessing.pool": _patch_pool,
}
