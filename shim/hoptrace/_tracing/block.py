"""Lets `agent(...)` and `run(...)` serve both as decorators and as `with` blocks."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from opentelemetry import context

from hoptrace._tracing import spans
from hoptrace._tracing.invocation import Invocation

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class DecoratorOrBlock(Generic[T]):
    """It can be reused, also by several threads or tasks at once.

    `enter` starts an invocation, and returns it with the value for `with ... as`.
    """

    def __init__(
        self, decorate: Callable[[Any], Any], enter: Callable[[], tuple[Invocation, T]]
    ) -> None:
        self._decorate = decorate
        self._enter = enter
        # For each open block: its thread or task, its invocation, and the context before it.
        self._open: list[tuple[str, Invocation, context.Context]] = []

    def __call__(self, target: F) -> F:
        decorated: F = self._decorate(target)
        return decorated

    def __enter__(self) -> T:
        previous = context.get_current()
        invocation, value = self._enter()
        self._open.append((spans.current_thread(), invocation, previous))
        context.attach(invocation.context)
        return value

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        thread, blocks = spans.current_thread(), self._open[::-1]
        # A block inside a generator may end in another thread or task than it began in.
        block = next((each for each in blocks if each[0] == thread), blocks[0])
        self._open.remove(block)
        try:
            block[1].finish(None, error)
        finally:
            context.attach(block[2])  # Not `detach`, which logs an error in that case.

    async def __aenter__(self) -> T:
        return self.__enter__()

    async def __aexit__(
        self, error_type: object, error: BaseException | None, traceback: object
    ) -> None:
        self.__exit__(error_type, error, traceback)
