"""A proxy for a user's object, which traces some of its methods and forwards everything else."""

import functools
import inspect
import sys
from collections.abc import Callable, Generator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from hoptrace._capture.arguments import POSITIONAL, signature_parameters
from hoptrace._errors import did_you_mean
from hoptrace._guard import warn_once

_MAX_NAMED_METHODS = 20
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# An interceptor is a generator function that runs around one method call. It yields the arguments
# to call the method with, and is then sent the result or thrown the exception. This lets the same
# interceptor serve both plain and async methods.
Interception = Generator[Arguments, Any, Any]


class Proxy:
    """The base of `Bus` and `Blackboard`. Attribute assignments go to the wrapped object."""

    # What each of the usual method names does, such as "send". These are all the possible roles.
    _ROLES: ClassVar[Mapping[str, str]]
    _wrapped: Any
    # The user's additions to `_ROLES`. A pickle from the first release has none.
    _methods: Mapping[str, str | None] = MappingProxyType({})

    def __init__(self, wrapped: object, methods: Mapping[str, str | None] | None) -> None:
        vars(self).update(_wrapped=wrapped, _methods=dict(methods or {}))
        wrapper, roles = f"hoptrace.{type(self).__name__}", ", ".join(self._role_names())
        for name, role in self._methods.items():
            if not callable(getattr(wrapped, name, None)):
                hint = did_you_mean(name, dir(wrapped)) or "check the keys of methods="
                raise ValueError(f"{type(wrapped).__name__} has no method {name!r}; {hint}")
            if role is not None and role not in self._role_names():
                raise ValueError(f"{wrapper} cannot trace {name} as {role!r}; use one of {roles}")
        advice = f'map each to one of {roles} with methods={{"name": ...}}'
        if not self._methods and not any(hasattr(wrapped, name) for name in self._ROLES):
            raise TypeError(f"{wrapper} knows none of the methods of {wrapped!r}; {advice}")
        untraced = sorted(_public_methods(type(wrapped)) - {*self._ROLES, *self._methods})
        if untraced:
            more = ", …" if len(untraced) > _MAX_NAMED_METHODS else ""
            names = f"{type(wrapped).__name__}: {', '.join(untraced[:_MAX_NAMED_METHODS])}{more}"
            message = f"{wrapper} does not trace these methods of {names}"
            warn_once(message, f"{message}. To trace them, {advice}; to silence this, to None.")

    def _role_names(self) -> list[str]:
        return list(dict.fromkeys(self._ROLES.values()))

    def _interceptor_for(self, role: str) -> "Callable[[MethodCall], Interception]":
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name == "_wrapped":  # Unpickling looks for hooks before `_wrapped` is set.
            raise AttributeError(name)
        attribute = getattr(self._wrapped, name)
        role = self._methods.get(name, self._ROLES.get(name))
        if role is None or not callable(attribute):
            return attribute
        vars(self)[name] = traced = intercept(attribute, self._interceptor_for(role))
        return traced

    def __setattr__(self, name: str, value: object) -> None:
        vars(self).pop(name, None)
        setattr(self._wrapped, name, value)

    def __bool__(self) -> bool:
        return bool(self._wrapped)

    def __repr__(self) -> str:
        return f"hoptrace.{type(self).__name__}({self._wrapped!r})"


def _public_methods(cls: type) -> set[str]:
    """Return a class's public methods, except those from the standard library or Pydantic."""
    libraries = {*sys.stdlib_module_names, "pydantic"}
    return {
        name
        for base in cls.__mro__
        if str(base.__module__).partition(".")[0] not in libraries
        for name, value in vars(base).items()
        if inspect.isfunction(value) and not name.startswith("_")
    }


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


def intercept(
    method: Callable[..., Any], interceptor: Callable[[MethodCall], Interception]
) -> Callable[..., Any]:
    names = [p.name for p in signature_parameters(method) if p.kind in POSITIONAL]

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
