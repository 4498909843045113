"""A stand-in for a user's object that traces some of its methods and passes all else through."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

# A traced call is a generator. It yields the arguments to call with, and is sent the result or
# thrown the exception. One such function thus serves plain and async methods alike.
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Around = Generator[Arguments, Any, Any]


class Proxy:
    _wrapped: Any

    def __init__(self, wrapped: object) -> None:
        vars(self)["_wrapped"] = wrapped

    def _around(self, method: str) -> "Callable[[Call], Around] | None":
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name == "_wrapped":  # Unpickling looks for hooks before it is there.
            raise AttributeError(name)
        found = getattr(self._wrapped, name)
        around = self._around(name) if callable(found) else None
        if around is None:
            return found
        vars(self)[name] = traced = _traced(found, around)
        return traced

    def __setattr__(self, name: str, value: object) -> None:
        vars(self).pop(name, None)
        setattr(self._wrapped, name, value)

    def __bool__(self) -> bool:
        return bool(self._wrapped)

    def __repr__(self) -> str:
        return f"hoptrace.{type(self).__name__}({self._wrapped!r})"


def _forward(name: str) -> None:
    def method(self: Proxy, *args: Any) -> Any:
        special = getattr(type(self._wrapped), name, None)
        if special is None:
            raise TypeError(f"{type(self._wrapped).__name__!r} object has no {name}")
        result = special(self._wrapped, *args)
        if name == "__aenter__":
            return _entered(self, result)
        return self if name == "__enter__" and result is self._wrapped else result

    setattr(Proxy, name, method)


async def _entered(proxy: Proxy, entering: Any) -> Any:
    result = await entering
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
    _forward(f"__{_special}__")


class Call:
    """One call's arguments, by the names that the method gives them."""

    def __init__(self, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._positional = [names[i] if i < len(names) else f"*{i}" for i in range(len(args))]
        self.named = dict(zip(self._positional, args, strict=True)) | kwargs

    def pick(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self.named), None)

    def arguments(self) -> Arguments:
        kwargs = dict(self.named)
        return tuple(kwargs.pop(name) for name in self._positional), kwargs


def _traced(method: Callable[..., Any], around: Callable[[Call], Around]) -> Callable[..., Any]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(method).parameters.values()
        names = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]

    async def awaited(steps: Around, pending: Any) -> Any:
        try:
            result = await pending
        except BaseException as error:
            return _finish(steps.throw, error)
        return _finish(steps.send, result)

    @functools.wraps(method)
    def traced(*args: Any, **kwargs: Any) -> Any:
        steps = around(Call(names, args, kwargs))
        args, kwargs = next(steps)
        try:
            result = method(*args, **kwargs)
        except BaseException as error:
            return _finish(steps.throw, error)
        return (
            awaited(steps, result) if inspect.iscoroutine(result) else _finish(steps.send, result)
        )

    @functools.wraps(method)
    async def traced_later(*args: Any, **kwargs: Any) -> Any:
        return await traced(*args, **kwargs)

    # A wait begins in its caller's context. Anything else begins when it is awaited.
    is_wait = getattr(around, "is_wait", False)
    return traced_later if inspect.iscoroutinefunction(method) and not is_wait else traced


def _finish(resume: Callable[[Any], object], outcome: Any) -> Any:
    try:
        resume(outcome)
    except StopIteration as stop:
        return stop.value
    except RuntimeError as error:
        # A generator turns a StopIteration that is thrown into it into this.
        if isinstance(outcome, StopIteration) and error.__cause__ is outcome:
            raise outcome from None
        raise
    raise RuntimeError("a traced call yielded twice")
