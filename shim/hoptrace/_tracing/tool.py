"""The `tool` decorator."""

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, overload

from opentelemetry import context, trace

from hoptrace._capture.arguments import Parameters
from hoptrace._capture.serialize import capture, encodable
from hoptrace._guard import Guard
from hoptrace._protocol import semconv
from hoptrace._tracing import spans, turns
from hoptrace._tracing.wrap import callable_name, wrap

F = TypeVar("F", bound=Callable[..., Any])
_GUARD = Guard("trace a tool")


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(name: str | None = None, *, cost_usd: float | None = None) -> Callable[[F], F]: ...
def tool(name: Any = None, *, cost_usd: float | None = None) -> Any:
    """Trace each call as a tool call of the running agent. Use it with or without arguments.

    Args:
        name: The tool's name; by default the function's.
        cost_usd: What one call costs. It is charged for every call, failed ones too.
    """
    if cost_usd is not None and not (math.isfinite(cost_usd) and cost_usd >= 0):
        raise ValueError(f"cost_usd must be zero or more, not {cost_usd!r}")

    def decorate(function: Any) -> Any:
        if isinstance(function, classmethod | staticmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function) or inspect.isclass(function):
            raise TypeError(f"@hoptrace.tool needs a function or a method, not {function!r}")
        tool_name = encodable(name if isinstance(name, str) and name else callable_name(function))
        identity: spans.Attributes = {
            semconv.OPERATION: "execute_tool",
            semconv.TOOL_NAME: tool_name,
        }
        if cost_usd is not None:
            identity[semconv.COST] = float(cost_usd)
        parameters = Parameters(function)

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_ToolInvocation":
            return _ToolInvocation(identity, parameters.bind(args, kwargs))

        traced: Any = wrap(function, begin)
        traced.__hoptrace__ = True
        return traced

    return decorate if name is None or isinstance(name, str) else decorate(name)


class _ToolInvocation:
    """One call of a tool. Creating it starts the span."""

    __slots__ = ("_span", "context")

    def __init__(self, identity: spans.Attributes, arguments: dict[str, Any]) -> None:
        self._span: trace.Span = trace.INVALID_SPAN
        self.context = context.get_current()
        with _GUARD:
            attributes = (
                identity
                | turns.owner_attributes()
                | capture(semconv.INPUT, arguments, always_measure=False)
            )
            self._span = spans.start(f"execute_tool {identity[semconv.TOOL_NAME]}", attributes)
            self.context = trace.set_span_in_context(self._span)

    def returns_stream(self, stream: object) -> None:
        pass

    def finish(self, result: object, error: BaseException | None) -> None:
        if result is not None:
            with _GUARD:
                self._span.set_attributes(capture(semconv.OUTPUT, result, always_measure=False))
        spans.end(self._span, error)
