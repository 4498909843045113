"""The proxy that stands in for a returned stream, and runs its steps in the context of the call."""

import copy
import functools
import inspect
import weakref
from collections.abc import Callable
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from opentelemetry import context

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._tracing.invocation import GeneratorOutput, Invocation, InvocationScope

GENERATORS = (GeneratorType, AsyncGeneratorType)
_GUARD = Guard("trace a stream")
# The methods that run the stream's own code, and whether each closes the stream.
_STEPS = dict.fromkeys(("send", "throw", "asend", "athrow"), False) | {
    "close": True,
    "aclose": True,
}
_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"
_OTHER_SPECIALS = (
    "lt le gt ge eq ne hash bool repr str format bytes dir contains reversed length_hint "
    "setitem delitem neg pos abs invert int float index fspath"
)
_FORWARDED = [
    *(f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")),
    *(f"__{name}__" for name in _OTHER_SPECIALS.split()),
]
_open: "weakref.WeakValueDictionary[int, _Stream]" = weakref.WeakValueDictionary()


def proxy_for(stream: Any, call: Invocation) -> object:
    """Return the proxy. Call this in the call's scope, whose context the stream goes on in."""
    call.context = context.get_current()
    proxy = _proxy_class(stream.__class__)(stream, call)
    context.attach(call.context)  # It is now marked as deferred work.
    return proxy


def defines(kind: type, name: str) -> bool:
    """Whether instances have this special method. `hasattr` would also find the metaclass's."""
    return any(name in vars(base) for base in kind.__mro__)


@functools.lru_cache(maxsize=256)
def _proxy_class(kind: type) -> "type[_Stream]":
    """Return a class with the special methods of `kind`, which Python looks up on the class."""
    methods = {name: _forwarder(name) for name in _FORWARDED} | {
        name: method for name, method in vars(_Protocols).items() if inspect.isfunction(method)
    }
    namespace = {
        name: None if getattr(kind, name) is None else method
        for name, method in methods.items()
        if defines(kind, name)
    }
    return type(kind.__name__, (_Stream,), {"__slots__": (), **namespace})


def _forwarder(name: str) -> Callable[..., Any]:
    def forward(self: _Stream, *args: Any) -> Any:
        operands = (each._stream if issubclass(type(each), _Stream) else each for each in args)
        return self._own(getattr(self._stream, name)(*operands))

    return forward


class _Stream:
    """The base of each proxy class.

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
        if name not in _STEPS or not callable(attribute):
            return attribute

        def step(*args: Any, **kwargs: Any) -> Any:
            action = functools.partial(attribute, *args, **kwargs)
            return self._step(action, _STEPS[name], may_wait=self.__class__ is not GeneratorType)

        async def async_step(*args: Any, **kwargs: Any) -> Any:
            return await step(*args, **kwargs)

        is_async = inspect.iscoroutinefunction(attribute)
        return functools.wraps(attribute)(async_step if is_async else step)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _Stream.__slots__:
            object.__setattr__(self, name, value)
        else:
            setattr(self._stream, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._stream, name)

    def __copy__(self) -> Any:
        return copy.copy(self._stream)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return next, (iter([self._stream]),)  # A pickle or a copy is of the stream alone.

    def __del__(self) -> None:
        if self._output is not None:
            with _GUARD, InvocationScope(self._output.call):
                self._stream = None  # A generator's clean-up runs now, if nothing else holds it.
            self._finish(GeneratorExit())

    def _step(self, action: Callable[[], Any], closes: bool = False, may_wait: bool = False) -> Any:
        """Run one step. With `may_wait`, a result that is awaitable is the rest of the step."""
        output = self._output
        if output is None or self._is_running:
            return action()
        self._is_running = True
        try:
            with InvocationScope(output.call):
                item = action()
        except BaseException as error:
            self._finish(error)
            raise
        finally:
            self._is_running = False
        if may_wait and inspect.isawaitable(item):
            return self._await_step(item, closes)
        return self._after_step(output, item, closes)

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

    def _after_step(self, output: GeneratorOutput, item: Any, closes: bool) -> Any:
        if closes:
            self._finish(GeneratorExit())
        # A client's chunks are not the answer, which the model call's own span has.
        elif type(item) is str or isinstance(self._stream, GENERATORS):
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

    def _items_of(self, iterator: Any) -> Any:
        while True:
            try:
                item = self._step(iterator.__next__)
            except StopIteration:
                return
            yield item

    async def _async_items_of(self, iterator: Any) -> Any:
        while True:
            try:
                item = await self._step(iterator.__anext__, may_wait=True)
            except StopAsyncIteration:
                return
            yield item


class _Protocols(_Stream):
    """Iteration and `with`. A proxy class takes from here only the methods that its stream has."""

    def __iter__(self) -> Any:
        iterator = iter(self._stream)
        return self if iterator is self._stream else self._items_of(iterator)

    def __next__(self) -> Any:
        return self._step(self._stream.__next__)

    def __enter__(self) -> Any:
        return self._own(self._stream.__enter__())

    def __exit__(self, *error: Any) -> Any:
        return self._step(lambda: self._stream.__exit__(*error), closes=True)

    def __aiter__(self) -> Any:
        iterator = aiter(self._stream)
        return self if iterator is self._stream else self._async_items_of(iterator)

    def __anext__(self) -> Any:
        return self._step(self._stream.__anext__, may_wait=True)

    async def __aenter__(self) -> Any:
        return self._own(await self._stream.__aenter__())

    def __aexit__(self, *error: Any) -> Any:
        return self._step(lambda: self._stream.__aexit__(*error), closes=True, may_wait=True)


def _finish_unconsumed() -> None:
    """At exit, end the calls whose streams nobody is reading, or they would look like hangs."""
    for stream in list(_open.values()):
        if not stream._is_running:
            stream._finish(GeneratorExit())


_runtime.shutdown_hooks.append(_finish_unconsumed)
