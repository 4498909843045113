"""Keeps a call open until the generator or stream that it returned has been consumed."""

import inspect
import io
import weakref
from collections.abc import Callable
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._tracing.invocation import GeneratorOutput, Invocation, InvocationScope

_GUARD = Guard("trace a stream")
_PLAIN = frozenset((str, dict, list, tuple, int, float, bool, bytes, type(None)))
_GENERATORS = (GeneratorType, AsyncGeneratorType)
# Iterators written in C that can run the program's own code. So can all those of `itertools`.
_LAZY = (*_GENERATORS, map, filter, zip, enumerate)
# An iterator with one of these is also something else, which the wrapper could not stand in for.
_OTHER_PROTOCOLS = ("__len__", "__getitem__", "__call__", "__await__")
_open: "weakref.WeakValueDictionary[int, _Stream]" = weakref.WeakValueDictionary()


def finish_or_follow(call: Invocation, result: Any, arguments: tuple[Any, ...] = ()) -> Any:
    """Finish the call and return its result, or return a stream that will finish it later."""
    if type(result) not in _PLAIN:
        with _GUARD:
            # Starlette's `StreamingResponse` holds its stream in this field.
            is_response = any(base.__name__ == "StreamingResponse" for base in type(result).__mro__)
            body = _wrap(call, getattr(result, "body_iterator", None)) if is_response else None
            if body is not None:
                result.body_iterator = body
                return result
            is_passed_through = any(result is argument for argument in arguments)
            if not is_passed_through and (stream := _wrap(call, result)) is not None:
                call.returns_stream(stream)
                return stream
    call.finish(result, None)
    return result


def _wrap(call: Invocation, value: Any) -> "_Stream | None":
    if not (hasattr(type(value), "__next__") or hasattr(type(value), "__anext__")):
        return None
    kind = value.__class__  # Not `type`: an instrumentor's stream is a proxy for the client's.
    if issubclass(kind, io.IOBase) or any(_defines(kind, name) for name in _OTHER_PROTOCOLS):
        return None
    if kind is AsyncGeneratorType or inspect.isfunction(getattr(kind, "__anext__", None)):
        return AsyncStream(value, call)
    is_lazy = kind in _LAZY or kind.__module__ == "itertools"
    if is_lazy or inspect.isfunction(getattr(kind, "__next__", None)):
        return Stream(value, call)
    return None


def _defines(kind: type, name: str) -> bool:
    return any(name in vars(base) for base in kind.__mro__)


class _Stream:
    """Stands in for a stream, and runs each of its steps in the context of the call.

    It is a proxy and not a generator, because dropping a generator would close the stream, which
    the program may still hold.
    """

    __slots__ = ("__weakref__", "_is_running", "_output", "_stream")
    _is_running: bool
    _output: GeneratorOutput | None  # None once the call has finished.
    _stream: Any

    def __init__(self, stream: Any, call: Invocation) -> None:
        self._stream, self._output, self._is_running = stream, GeneratorOutput(call), False
        _open[id(self)] = self

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._stream.__class__

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._stream, name)
        if name in ("send", "throw", "asend", "athrow"):
            return lambda *args: self._step(attribute, *args)
        if name in ("close", "aclose"):
            return lambda *args: self._step(attribute, *args, closes=True)
        return attribute

    def __setattr__(self, name: str, value: object) -> None:
        if name in _Stream.__slots__:
            object.__setattr__(self, name, value)
        else:
            setattr(self._stream, name, value)

    def __repr__(self) -> str:
        return repr(self._stream)

    def __str__(self) -> str:
        return str(self._stream)

    def __bool__(self) -> bool:
        return bool(self._stream)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self._stream == other)

    def __hash__(self) -> int:
        return hash(self._stream)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return next, (iter([self._stream]),)  # A pickle or a copy is of the stream alone.

    def __del__(self) -> None:
        if self._output is not None:
            with _GUARD, InvocationScope(self._output.call):
                self._stream = None  # A generator's clean-up runs now, if nothing else holds it.
            self._finish(GeneratorExit())

    def _step(self, method: Callable[..., Any], *args: Any, closes: bool = False) -> Any:
        output = self._output
        if output is None or self._is_running:
            return method(*args)
        self._is_running = True
        try:
            with InvocationScope(output.call):
                item = method(*args)
        except BaseException as error:
            self._finish(error)
            raise
        finally:
            self._is_running = False
        return self._after_step(output, item, closes)

    def _after_step(self, output: GeneratorOutput, item: Any, closes: bool) -> Any:
        if closes:
            self._finish(GeneratorExit())
        # A client's chunks are not the answer, which the model call's own span has.
        elif type(item) is str or isinstance(self._stream, _GENERATORS):
            output.collect(item)
        return item

    def _finish(self, error: BaseException) -> None:
        output, self._output = self._output, None
        if output is not None:
            with _GUARD:
                if isinstance(error, StopIteration | StopAsyncIteration):
                    output.finish(None, getattr(error, "value", None))
                else:
                    output.finish(error)

    def _own(self, result: Any) -> Any:
        return self if result is self._stream else result

    def _special(self, name: str) -> Any:
        if not hasattr(self._stream, name):
            raise TypeError(f"{self.__class__.__name__!r} object is not a context manager")
        return getattr(self._stream, name)


class Stream(_Stream):
    __slots__ = ()

    def __iter__(self) -> Any:
        iterator = iter(self._stream)
        return self if iterator is self._stream else self._items_of(iterator)

    def _items_of(self, iterator: Any) -> Any:
        while True:
            try:
                item = self._step(next, iterator)
            except StopIteration:
                return
            yield item

    def __next__(self) -> Any:
        return self._step(next, self._stream)

    def __enter__(self) -> Any:
        return self._own(self._special("__enter__")())

    def __exit__(self, *error: Any) -> Any:
        return self._step(self._stream.__exit__, *error, closes=True)


class AsyncStream(_Stream):
    __slots__ = ()

    def __aiter__(self) -> Any:
        iterator = aiter(self._stream)
        return self if iterator is self._stream else self._items_of(iterator)

    async def _items_of(self, iterator: Any) -> Any:
        while True:
            try:
                item = await self._step(anext, iterator)
            except StopAsyncIteration:
                return
            yield item

    def __anext__(self) -> Any:
        return self._step(anext, self._stream)

    async def __aenter__(self) -> Any:
        return self._own(await self._special("__aenter__")())

    def __aexit__(self, *error: Any) -> Any:
        return self._step(self._stream.__aexit__, *error, closes=True)

    def _step(self, method: Callable[..., Any], *args: Any, closes: bool = False) -> Any:
        result = method(*args)
        if inspect.isawaitable(result):
            return self._await_step(result, closes)
        return self._after_step(self._output, result, closes) if self._output else result

    async def _await_step(self, awaitable: Any, closes: bool) -> Any:
        output = self._output
        if output is None or self._is_running:
            return await awaitable
        self._is_running = True
        try:
            with InvocationScope(output.call):
                item = await awaitable
        except BaseException as error:
            self._finish(error)
            raise
        finally:
            self._is_running = False
        return self._after_step(output, item, closes)


def _finish_unconsumed() -> None:
    """At exit, end the calls whose streams nobody is reading, or they would look like hangs."""
    for stream in list(_open.values()):
        if not stream._is_running:
            stream._finish(GeneratorExit())


_runtime.shutdown_hooks.append(_finish_unconsumed)
