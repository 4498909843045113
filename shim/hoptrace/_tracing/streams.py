"""Keeps a call open until the generator or stream that it returned has been consumed."""

import inspect
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hoptrace._guard import Guard
from hoptrace._tracing.invocation import Invocation
from hoptrace._tracing.returned_values import with_parts
from hoptrace._tracing.stream_proxy import GENERATORS, defines, proxy_for

# The function that was called, with its positional and keyword arguments.
Source = tuple[Any, tuple[Any, ...], dict[str, Any]]
_GUARD = Guard("trace a stream")
_PLAIN = frozenset((str, dict, list, tuple, int, float, bool, bytes, type(None)))
# Iterators written in C that can run the program's own code. So can all those of `itertools`.
_LAZY = (*GENERATORS, map, filter, zip, enumerate)
# An iterator with one of these is also something else, which the proxy could not stand in for.
_OTHER_PROTOCOLS = ("__len__", "__getitem__", "__call__", "__await__")


def finish_or_follow(call: Invocation, result: Any, source: Source | None = None) -> Any:
    """Finish the call and return its result, or return a stream that will finish it later."""
    if type(result) not in _PLAIN:
        with _GUARD:
            # Starlette's `StreamingResponse` holds its stream in this field.
            is_response = any(base.__name__ == "StreamingResponse" for base in type(result).__mro__)
            if is_response and _is_stream(body := getattr(result, "body_iterator", None)):
                result.body_iterator = proxy_for(body, call)
                return result
            if _is_stream(result) and not (source and _is_kept(result, source)):
                stream = proxy_for(result, call)
                call.returns_stream(stream)
                return stream
    call.finish(result, None)
    return result


def _is_stream(value: Any) -> bool:
    if not (hasattr(type(value), "__next__") or hasattr(type(value), "__anext__")):
        return False
    kind = value.__class__  # Not `type`: an instrumentor's stream is a proxy for the client's.
    if issubclass(kind, io.IOBase) or any(defines(kind, name) for name in _OTHER_PROTOCOLS):
        return False
    steps = (getattr(kind, name, None) for name in ("__next__", "__anext__"))
    return kind in _LAZY or kind.__module__ == "itertools" or any(map(inspect.isfunction, steps))


def _is_kept(stream: Any, source: Source) -> bool:
    """Whether the program has the object elsewhere, and so could tell a proxy from it.

    Such an object, like a shared connection, also outlives the call. A generator does not.
    """
    function, args, kwargs = source
    arguments = (*args, *kwargs.values())
    if isinstance(stream, GENERATORS):
        return any(stream is argument for argument in arguments)
    return any(
        stream is each
        for holder in (*arguments, *_variables_of(function))
        for each in (*with_parts(holder), *_attributes_of(holder))
    )


def _variables_of(function: Any) -> Iterator[object]:
    """Yield a bound method's object, and the global and enclosing variables that it names."""
    yield getattr(function, "__self__", function)
    function = inspect.unwrap(getattr(function, "__func__", function))
    if inspect.isfunction(function):
        yield from map(function.__globals__.get, function.__code__.co_names)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                yield cell.cell_contents


def _attributes_of(holder: object) -> list[object]:
    try:
        # Not `vars`, which could run the program's `__getattr__`.
        return list(object.__getattribute__(holder, "__dict__").values())
    except AttributeError:
        return []
