"""Wraps any kind of callable so that each call runs inside a traced invocation."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import CoroutineType
from typing import Any

from hoptrace._tracing.invocation import (
    BeginInvocation,
    GeneratorOutput,
    Invocation,
    InvocationScope,
)
from hoptrace._tracing.streams import Source, finish_or_follow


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
        wrapper = _wrap_async_generator(function, begin)
    elif inspect.isgeneratorfunction(body):
        wrapper = _wrap_generator(function, begin)
    elif inspect.iscoroutinefunction(body):
        wrapper = _wrap_coroutine(function, begin)
    else:
        wrapper = _wrap_function(function, begin)
    for name in ("cache_info", "cache_clear"):
        if hasattr(function, name):
            setattr(wrapper, name, getattr(function, name))
    return functools.wraps(function)(wrapper)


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
    async def traced(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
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
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        output = GeneratorOutput(begin(args, kwargs))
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
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        output = GeneratorOutput(begin(args, kwargs))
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
