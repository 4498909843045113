"""Wraps any kind of callable so that each call runs inside a traced invocation."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import CoroutineType
from typing import Any, Protocol

from opentelemetry import context

_MAX_CAPTURED_ITEMS = 1000


class Invocation(Protocol):
    """One traced call of an agent or a tool. The function runs in its `context`."""

    context: context.Context

    def finish(self, result: object, error: BaseException | None) -> None:
        """Called once, in the context in which the function ended."""


BeginInvocation = Callable[[tuple[Any, ...], dict[str, Any]], Invocation]


def callable_name(target: Any) -> str:
    """Return the name of a function, a class, a partial's function or a callable object's class."""
    inner = getattr(target, "func", target)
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
        with _InvocationScope(call):
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                call.finish(None, error)
                raise
            if type(result) is CoroutineType:
                # A plain function returned a coroutine, so the work is still to come.
                return _await_and_finish(call, lambda: result)
            call.finish(result, None)
            return result

    return traced


def _wrap_coroutine(function: Callable[..., Any], begin: BeginInvocation) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        return await _await_and_finish(begin(args, kwargs), lambda: function(*args, **kwargs))

    return traced


async def _await_and_finish(call: Invocation, start: Callable[[], Any]) -> Any:
    with _InvocationScope(call):
        try:
            result = await start()
        except BaseException as error:
            call.finish(None, error)
            raise
        call.finish(result, None)
        return result


def _wrap_generator(function: Callable[..., Any], begin: BeginInvocation) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        output = _GeneratorOutput(begin(args, kwargs))
        resume, argument = inner.send, None
        while True:
            try:
                with _InvocationScope(output.call):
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
                    with _InvocationScope(output.call):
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
        output = _GeneratorOutput(begin(args, kwargs))
        resume: Callable[[Any], Any] = functools.partial(_start_async_generator, inner)
        argument = None
        while True:
            try:
                with _InvocationScope(output.call):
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
                    with _InvocationScope(output.call):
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


class _InvocationScope:
    """Runs part of the function in the invocation's context, then restores the caller's context."""

    __slots__ = ("_call", "_token")

    def __init__(self, call: Invocation) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._token = context.attach(self._call.context)

    def __exit__(self, *_: object) -> None:
        self._call.context = context.get_current()
        # Not `detach`, which logs an error if a coroutine is garbage-collected in another context.
        try:
            self._token.var.reset(self._token)
        except ValueError:
            return


class _GeneratorOutput:
    """Collects what a generator yields as its output: joined if it is all text, or else a list."""

    def __init__(self, call: Invocation) -> None:
        self.call = call
        self._items: list[Any] = []

    def collect(self, item: Any) -> Any:
        if len(self._items) < _MAX_CAPTURED_ITEMS:
            self._items.append(item)
        elif len(self._items) == _MAX_CAPTURED_ITEMS:
            self._items.append("…[cut]")
        return item

    note = collect  # Generators that an earlier release cloudpickled call it by this name.

    def finish(self, error: BaseException | None, return_value: object = None) -> None:
        items = self._items
        yielded_output = "".join(items) if all(type(item) is str for item in items) else items
        with _InvocationScope(self.call):
            self.call.finish(
                (yielded_output or None) if return_value is None else return_value, error
            )
