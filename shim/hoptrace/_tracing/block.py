"""Lets `agent(...)` and `run(...)` serve both as decorators and as `with` blocks."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Generic, NamedTuple, TypeVar

from opentelemetry import context

from hoptrace._guard import Guard
from hoptrace._tracing import spans
from hoptrace._tracing.generator_blocks import GeneratorBlock, block_in
from hoptrace._tracing.generator_frames import yielding_frame
from hoptrace._tracing.invocation import Invocation

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_GUARD = Guard("keep a generator's block apart from its consumer")


class _OpenBlock(NamedTuple):
    invocation: Invocation
    previous: context.Context
    frame_id: int  # Of the code that entered it.
    thread: str
    in_generator: GeneratorBlock | None


class DecoratorOrBlock(Generic[T]):
    """It can be reused, also by several threads or tasks at once.

    `enter` starts an invocation, and returns it with the value for `with ... as`.
    """

    def __init__(
        self, decorate: Callable[[Any], Any], enter: Callable[[], tuple[Invocation, T]]
    ) -> None:
        self._decorate = decorate
        self._enter = enter
        self._open: list[_OpenBlock] = []

    def __call__(self, target: F) -> F:
        decorated: F = self._decorate(target)
        return decorated

    def __enter__(self) -> T:
        return self._begin(sys._getframe(1))

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._end(sys._getframe(1), error)

    async def __aenter__(self) -> T:
        return self._begin(sys._getframe(1))

    async def __aexit__(
        self, error_type: object, error: BaseException | None, traceback: object
    ) -> None:
        self._end(sys._getframe(1), error)

    def _begin(self, frame: FrameType) -> T:
        in_generator = None
        with _GUARD:
            if generator_frame := yielding_frame(frame):
                in_generator = block_in(generator_frame)
        previous = context.get_current()
        invocation, value = self._enter()
        thread = spans.current_thread()
        self._open.append(_OpenBlock(invocation, previous, id(frame), thread, in_generator))
        (in_generator.enter if in_generator else context.attach)(invocation.context)
        return value

    def _end(self, frame: FrameType, error: BaseException | None) -> None:
        thread = spans.current_thread()
        # A block inside a generator may end in another thread or task than it began in.
        block = max(
            self._open[::-1],
            key=lambda each: (
                bool(each.in_generator) and each.frame_id == id(frame),
                each.thread == thread,
            ),
        )
        self._open.remove(block)
        try:
            block.invocation.finish(None, error)
        finally:
            # Not `detach`, which logs an error in that case.
            (block.in_generator.exit if block.in_generator else context.attach)(block.previous)
