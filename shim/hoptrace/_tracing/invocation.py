"""What the wrappers of functions, blocks and streams share: one traced call, and its context."""

from collections.abc import Callable
from typing import Any, Protocol

from opentelemetry import context

from hoptrace._tracing.deferred_work import DeferredWork

_MAX_CAPTURED_ITEMS = 1000


class Invocation(Protocol):
    """One traced call of an agent, a tool or a run. The function runs in its `context`."""

    context: context.Context

    def returns_stream(self, stream: object) -> None:
        """Called if the function has returned a stream. `finish` follows when that ends."""

    def finish(self, result: object, error: BaseException | None) -> None:
        """Called once, in the context in which the function ended."""


BeginInvocation = Callable[[tuple[Any, ...], dict[str, Any]], Invocation]


class InvocationScope:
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


class GeneratorOutput:
    """Collects what a generator yields as its output: joined if it is all text, or else a list."""

    def __init__(self, call: Invocation, work: DeferredWork | None = None) -> None:
        self.call = call
        self._work = work or DeferredWork()
        call.context = self._work.mark(call.context)
        self._items: list[Any] = []

    def collect(self, item: Any) -> Any:
        if len(self._items) < _MAX_CAPTURED_ITEMS:
            self._items.append(item)
        elif len(self._items) == _MAX_CAPTURED_ITEMS:
            self._items.append("…[cut]")
        return item

    note = collect  # Generators that an earlier release cloudpickled call it by this name.

    def finish(self, error: BaseException | None, return_value: object = None) -> None:
        self._work.finish()
        items = self._items
        yielded_output = "".join(items) if all(type(item) is str for item in items) else items
        with InvocationScope(self.call):
            self.call.finish(
                (yielded_output or None) if return_value is None else return_value, error
            )
