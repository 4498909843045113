"""Wraps any kind of callable so that each call runs inside a traced invocation."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import CoroutineType
from typing import Any, Protocol

from opentelemetry import context

_MAX_KEPT_ITEMS = 1000


class Invocation(Protocol):
    context: context.Context

    def finish(self, result: object, error: BaseException | None) -> None:
        """Called once, in the context in which the function ended."""


Begin = Callable[[tuple[Any, ...], dict[str, Any]], Invocation]


def wrap(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    body = function
    if not inspect.isroutine(body) and not isinstance(body, functools.partial):
        body = type(body).__call__
    if inspect.isasyncgenfunction(body):
        wrapper = _async_generator(function, begin)
    elif inspect.isgeneratorfunction(body):
        wrapper = _generator(function, begin)
    elif inspect.iscoroutinefunction(body):
        wrapper = _coroutine(function, begin)
    else:
        wrapper = _function(function, begin)
    for name in ("cache_info", "cache_clear"):
        if hasattr(function, name):
            setattr(wrapper, name, getattr(function, name))
    return functools.wraps(function)(wrapper)


def _function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        with _Inside(call):
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                call.finish(None, error)
                raise
            if type(result) is CoroutineType:
                # A plain wrapper around a coroutine function: the work is still to come.
                return _awaited(call, lambda: result)
            call.finish(result, None)
            return result

    return traced


def _coroutine(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(begin(args, kwargs), lambda: function(*args, **kwargs))

    return traced


async def _awaited(call: Invocation, start: Callable[[], Any]) -> Any:
    with _Inside(call):
        try:
            result = await start()
        except BaseException as error:
            call.finish(None, error)
            raise
        call.finish(result, None)
        return result


def _generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        stream = _Stream(begin(args, kwargs))
        resume, argument = inner.send, None
        while True:
            try:
                with _Inside(stream.call):
                    item = resume(argument)
            except StopIteration as stop:
                stream.finish(None, stop.value)
                return stop.value
            except BaseException as error:
                stream.finish(error)
                raise
            try:
                resume, argument = inner.send, (yield stream.note(item))
            except GeneratorExit as closed:
                outcome: BaseException = closed
                try:
                    with _Inside(stream.call):
                        inner.close()
                except BaseException as error:
                    outcome = error
                    raise
                finally:
                    stream.finish(outcome)
                raise
            except BaseException as thrown:
                resume, argument = inner.throw, thrown

    return traced


def _async_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        stream = _Stream(begin(args, kwargs))
        resume: Callable[[Any], Any] = functools.partial(_first_step, inner)
        argument = None
        while True:
            try:
                with _Inside(stream.call):
                    item = await resume(argument)
            except StopAsyncIteration:
                stream.finish(None)
                return
            except BaseException as error:
                stream.finish(error)
                raise
            try:
                resume, argument = inner.asend, (yield stream.note(item))
            except GeneratorExit as closed:
                outcome: BaseException = closed
                try:
                    with _Inside(stream.call):
                        await inner.aclose()
                except BaseException as error:
                    outcome = error
                    raise
                finally:
                    stream.finish(outcome)
                raise
            except BaseException as thrown:
                resume, argument = inner.athrow, thrown

    return traced


def _first_step(inner: AsyncGenerator[Any, Any], _: None) -> Any:
    """Its wrapper closes it. If the event loop knew of it, that would close it too, at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


class _Inside:
    """Runs a stretch of the function in the invocation's context, and gives the caller's back."""

    __slots__ = ("_call", "_token")

    def __init__(self, call: Invocation) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._token = context.attach(self._call.context)

    def __exit__(self, *_: object) -> None:
        self._call.context = context.get_current()
        # Not `detach`, which logs an error when a coroutine is collected in another context.
        try:
            self._token.var.reset(self._token)
        except ValueError:
            return


class _Stream:
    """A generator's output is what it yielded: joined if that is text, else a list."""

    def __init__(self, call: Invocation) -> None:
        self.call = call
        self._items: list[Any] = []

    def note(self, item: Any) -> Any:
        if len(self._items) < _MAX_KEPT_ITEMS:
            self._items.append(item)
        elif len(self._items) == _MAX_KEPT_ITEMS:
            self._items.append("…[cut]")
        return item

    def finish(self, error: BaseException | None, returned: object = None) -> None:
        items = self._items
        yielded = "".join(items) if all(type(item) is str for item in items) else items
        with _Inside(self.call):
            self.call.finish((yielded or None) if returned is None else returned, error)
