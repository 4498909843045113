"""A proxy for a user's object, which traces some of its methods and forwards everything else."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# An interceptor is a generator function that runs around one method call. It yields the arguments
# to call the method with, and is then sent the result or thrown the exception. This lets the same
# interceptor serve both plain and async methods.
Interception = Generator[Arguments, Any, Any]


class Proxy:
    """The base of `Bus` and `Blackboard`. Attribute assignments go to the wrapped object."""

    _wrapped: Any

    def __init__(self, wrapped: object) -> None:
        vars(self)["_wrapped"] = wrapped

    def _interceptor_for(self, method: str) -> "Callable[[MethodCall], Interception] | None":
        """Return the interceptor for the method of this name, or None to leave it untraced."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name == "_wrapped":  # Unpickling looks for hooks before `_wrapped` is set.
            raise AttributeError(name)
        attribute = getattr(self._wrapped, name)
        interceptor = self._interceptor_for(name) if callable(attribute) else None
        if interceptor is None:
            return attribute
        vars(self)[name] = traced = _intercept(attribute, interceptor)
        return traced

    def __setattr__(self, name: str, value: object) -> None:
        vars(self).pop(name, None)
        setattr(self._wrapped, name, value)

    def __bool__(self) -> bool:
        return bool(self._wrapped)

    def __repr__(self) -> str:
        return f"hoptrace.{type(self).__name__}({self._wrapped!r})"


def _forward_special_method(name: str) -> None:
    """Give `Proxy` a special method that calls the wrapped object's."""

    def method(self: Proxy, *args: Any) -> Any:
        special = getattr(type(self._wrapped), name, None)
        if special is None:
            raise TypeError(f"{type(self._wrapped).__name__!r} object has no {name}")
        result = special(self._wrapped, *args)
        if name == "__aenter__":
            return _await_aenter(self, result)
        return self if name == "__enter__" and result is self._wrapped else result

    setattr(Proxy, name, method)


async def _await_aenter(proxy: Proxy, awaitable: Any) -> Any:
    result = await awaitable
    return proxy if result is proxy._wrapped else result


# Python looks these up on the class, so `__getattr__` never sees them.
for _special in (
    "len",
    "iter",
    "contains",
    "getitem",
    "setitem",
    "delitem",
    "enter",
    "exit",
    "aenter",
    "aexit",
):
    _forward_special_method(f"__{_special}__")


class MethodCall:
    """The arguments of one call, by parameter name. An interceptor may replace them in `named`."""

    def __init__(self, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._positional = [names[i] if i < len(names) else f"*{i}" for i in range(len(args))]
        self.named = dict(zip(self._positional, args, strict=True)) | kwargs

    def first_present(self, names: tuple[str, ...]) -> str | None:
        """Return the first of these parameter names that the call has an argument for."""
        return next((name for name in names if name in self.named), None)

    def arguments(self) -> Arguments:
        kwargs = dict(self.named)
        return tuple(kwargs.pop(name) for name in self._positional), kwargs


def _intercept(
    method: Callable[..., Any], interceptor: Callable[[MethodCall], Interception]
) -> Callable[..., Any]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(method).parameters.values()
        names = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]

    async def await_result(interception: Interception, coroutine: Any) -> Any:
        try:
            result = await coroutine
        except BaseException as error:
            return _finish_interception(interception.throw, error)
        return _finish_interception(interception.send, result)

    @functools.wraps(method)
    def traced(*args: Any, **kwargs: Any) -> Any:
        interception = interceptor(MethodCall(names, args, kwargs))
        args, kwargs = next(interception)
        try:
            result = method(*args, **kwargs)
        except BaseException as error:
            return _finish_interception(interception.throw, error)
        if inspect.iscoroutine(result):
            return await_result(interception, result)
        return _finish_interception(interception.send, result)

    @functools.wraps(method)
    async def traced_async(*args: Any, **kwargs: Any) -> Any:
        return await traced(*args, **kwargs)

    # A wait for messages must begin in its caller's context, so its interceptor starts at the call.
    # For any other async method, the interceptor starts when the call is awaited.
    is_wait = getattr(interceptor, "is_wait", False)
    return traced_async if inspect.iscoroutinefunction(method) and not is_wait else traced


def _finish_interception(resume: Callable[[Any], object], outcome: Any) -> Any:
    """Pass the method's result or exception to the interceptor, and return what that returns."""
    try:
        resume(outcome)
    except StopIteration as stop:
        return stop.value
    except RuntimeError as error:
        # A generator converts a StopIteration that is thrown into it to a RuntimeError.
        if isinstance(outcome, StopIteration) and error.__cause__ is outcome:
            raise outcome from None
        raise
    raise RuntimeError("an interceptor yielded twice")
