"""Wraps any kind of callable so that each call runs inside a traced invocation."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import CoroutineType, FunctionType
from typing import Any

from opentelemetry import context

from hoptrace._tracing.deferred_work import DeferredWork
from hoptrace._tracing.invocation import (
    BeginInvocation,
    GeneratorOutput,
    Invocation,
    InvocationScope,
)
from hoptrace._tracing.streams import Source, finish_or_follow

_KIND_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def callable_name(target: Any) -> str:
    """Return the name of a function, a class, a partial's function or a callable object's class."""
    inner = getattr(target, "func", None) or getattr(target, "__func__", target)
    return str(getattr(inner, "__name__", type(inner).__name__))


def wrap(function: Callable[..., Any], begin: BeginInvocation) -> Callable[..., Any]:
    """Return a wrapper of the same kind as `function`, which calls `begin` for each call."""
    body = function
    if not inspect.isroutine(body) and not isinstance(body, functools.partial):
        body = type(body).__call__
    if inspect.isasyncgenfunction(body):
        wrapper = _deferring(function, _wrap_async_generator(function, begin))
    elif inspect.isgeneratorfunction(body):
        wrapper = _deferring(function, _wrap_generator(function, begin))
    elif inspect.iscoroutinefunction(body):
        wrapper = _deferring(function, _wrap_coroutine(function, begin))
    else:
        wrapper = _wrap_function(function, begin)
    for name in ("cache_info", "cache_clear"):
        if hasattr(function, name):
            setattr(wrapper, name, getattr(function, name))
    return functools.wraps(function)(wrapper)


def _deferring(function: Callable[..., Any], start: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that notes its caller's run, and then returns `start`'s lazy result.

    A real generator or coroutine function runs no code when it is called. So this is a plain one
    with the flag that `inspect` reads, by which frameworks decide how to call it.
    """
    start.__name__ = callable_name(function)
    start.__qualname__ = getattr(function, "__qualname__", start.__name__)

    def traced(*args: Any, **kwargs: Any) -> Any:
        return start(DeferredWork(), args, kwargs)

    flags = traced.__code__.co_flags | (start.__code__.co_flags & _KIND_FLAGS)
    code = traced.__code__.replace(co_flags=flags)
    return FunctionType(code, traced.__globals__, closure=traced.__closure__)


def _begin_deferred(
    work: DeferredWork, begin: BeginInvocation, args: Any, kwargs: Any
) -> Invocation:
    within = work.context_to_begin_in()
    if within is context.get_current():
        return begin(args, kwargs)
    token = context.attach(work.mark(within))
    try:
        return begin(args, kwargs)
    finally:
        context.detach(token)


def _wrap_function(function: Callable[..., Any], begin: BeginInvocation) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        with InvocationScope(call):
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                call.finish(None, error)
                raise
            if type(result) is CoroutineType:
                # A plain function returned a coroutine, so the work is still to come.
                return _await_and_finish(call, lambda: result, (function, args, kwargs))
            return finish_or_follow(call, result, (function, args, kwargs))

    return traced


def _wrap_coroutine(function: Callable[..., Any], begin: BeginInvocation) -> Callable[..., Any]:
    async def traced(work: DeferredWork, args: Any, kwargs: Any) -> Any:
        call = _begin_deferred(work, begin, args, kwargs)
        work.finish()  # From here on it is like a task, which may be a worker's endless loop.
        return await _await_and_finish(
            call, lambda: function(*args, **kwargs), (function, args, kwargs)
        )

    return traced


async def _await_and_finish(
    call: Invocation, start: Callable[[], Any], source: Source | None = None
) -> Any:
    with InvocationScope(call):
        try:
            result = await start()
        except BaseException as error:
            call.finish(None, error)
            raise
        return finish_or_follow(call, result, source)


def _wrap_generator(function: Callable[..., Any], begin: BeginInvocation) -> Callable[..., Any]:
    def traced(work: DeferredWork, args: Any, kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        output = GeneratorOutput(_begin_deferred(work, begin, args, kwargs), work)
        resume, argument = inner.send, None
        while True:
            try:
                with InvocationScope(output.call):
                    item = resume(argument)
            except StopIteration as stop:
                output.finish(None, stop.value)
                return stop.value
            except BaseException as error:
                output.finish(error)
                raise
            try:
                resume, argument = inner.send, (yield output.collect(item))
            except GeneratorExit as generator_exit:
                outcome: BaseException = generator_exit
                try:
                    with InvocationScope(output.call):
                        inner.close()
                except BaseException as error:
                    outcome = error
                    raise
                finally:
                    output.finish(outcome)
                raise
            except BaseException as thrown_error:
                resume, argument = inner.throw, thrown_error

    return traced


def _wrap_async_generator(
    function: Callable[..., Any], begin: BeginInvocation
) -> Callable[..., Any]:
    async def traced(work: DeferredWork, args: Any, kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        output = GeneratorOutput(_begin_deferred(work, begin, args, kwargs), work)
        resume: Callable[[Any], Any] = functools.partial(_start_async_generator, inner)
        argument = None
        while True:
            try:
                with InvocationScope(output.call):
                    item = await resume(argument)
            except StopAsyncIteration:
                output.finish(None)
                return
            except BaseException as error:
                output.finish(error)
                raise
            try:
                resume, argument = inner.asend, (yield output.collect(item))
            except GeneratorExit as generator_exit:
                outcome: BaseException = generator_exit
                try:
                    with InvocationScope(output.call):
                        await inner.aclose()
                except BaseException as error:
                    outcome = error
                    raise
                finally:
                    output.finish(outcome)
                raise
            except BaseException as thrown_error:
                resume, argument = inner.athrow, thrown_error

    return traced


def _start_async_generator(inner: AsyncGenerator[Any, Any], _: None) -> Any:
    """Take an async generator's first step without registering it with the event loop.

    Its wrapper closes it. If the loop knew of it, the loop would close it too, at the same time.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
