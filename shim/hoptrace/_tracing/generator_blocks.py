"""Keeps a `with` block that is inside a generator apart from the generator's consumer.

A generator has no context of its own. What it makes current is still current for its consumer after
a `yield`, and is lost if it is resumed in another context, as Starlette does for each item.

Python gives no notice of a `yield`. So while such a block is open, each use of OpenTelemetry's
context first looks at the stack to see which generators are running, and switches if need be.

That is not enough for an async generator, because asyncio copies the context for a new task without
asking OpenTelemetry. Its block is left as Python has it, with a warning if it takes in other work.
"""

import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from opentelemetry import context

from hoptrace import _runtime
from hoptrace._guard import warn_once
from hoptrace._protocol import semconv
from hoptrace._tracing import spans

# In a context, the generator in which it was made current, and the async block that it is inside.
_OWNER_KEY = context.create_key("hoptrace-generator")
_ASYNC_KEY = context.create_key("hoptrace-async-generator")
_generators: "dict[FrameType, _Generator]" = {}
_contexts: Any = getattr(context, "_RUNTIME_CONTEXT", None)


class _Generator:
    """A generator with open blocks: its context, and its consumer's context and thread or task."""

    def __init__(self, frame: FrameType) -> None:
        self.outside = context.get_current()
        self.inside = context.set_value(_OWNER_KEY, self, self.outside)
        self.thread = spans.current_thread()
        self._frame: FrameType | None = frame
        self._open_blocks = 0

    def enter(self, within: context.Context) -> None:
        assert self._frame is not None
        self._open_blocks += 1
        _generators[self._frame] = self
        self._attach(within)

    def exit(self, previous: context.Context) -> None:
        assert self._frame is not None
        self._attach(previous)
        self._open_blocks -= 1
        if not self._open_blocks:
            del _generators[self._frame]
            self._frame = None
            context.attach(self.outside)

    def _attach(self, within: context.Context) -> None:
        context.attach(within)
        self.inside = context.get_current()


class _AsyncBlock:
    """One block in an async generator."""

    def __init__(self, frame: FrameType) -> None:
        self.frame_id = id(frame)
        self.name = frame.f_code.co_qualname
        self.thread = spans.current_thread()

    def enter(self, within: context.Context) -> None:
        context.attach(context.set_value(_ASYNC_KEY, self, within))

    def exit(self, previous: context.Context) -> None:
        # The generator may be closed by a consumer that has since gone on to another run.
        if context.get_value(_ASYNC_KEY) is self:
            context.attach(previous)


GeneratorBlock = _Generator | _AsyncBlock


def block_in(frame: FrameType) -> GeneratorBlock:
    """Return what enters and exits the context of a new block in this generator's frame."""
    if frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR:
        return _AsyncBlock(frame)
    # Patched only now, so that a program with no such block never pays for it.
    vars(_contexts).update(get_current=_get_current, attach=_attach)
    return _generators.get(frame) or _Generator(frame)


def _get_current() -> context.Context:
    current: context.Context = type(_contexts).get_current(_contexts)
    if _generators or current.get(_OWNER_KEY):
        return _switch(current, _running_generators())
    return current


def _attach(new: context.Context) -> Any:
    if _generators or new.get(_OWNER_KEY):
        running = _running_generators()
        _switch(type(_contexts).get_current(_contexts), running)
        owner = running[0] if running else None
        if new.get(_OWNER_KEY) is not owner:
            new = context.Context({**new, _OWNER_KEY: owner})
    return type(_contexts).attach(_contexts, new)


def _switch(current: context.Context, running: list[_Generator]) -> context.Context:
    """Leave the contexts of the generators that have yielded, and enter the running one's."""
    owner: Any = current.get(_OWNER_KEY)
    innermost = running[0] if running else None
    if owner is innermost:
        return current
    thread = spans.current_thread()
    left: list[_Generator] = []
    # Another thread or task has the context because the generator started it, so it keeps it.
    while owner and owner.thread == thread and owner not in (*running, *left):
        left.append(owner)
        owner.inside, current = current, owner.outside
        owner = current.get(_OWNER_KEY)
    if innermost is not None and owner is not innermost:
        innermost.outside, innermost.thread, current = current, thread, innermost.inside
    type(_contexts).attach(_contexts, current)
    return current


def _running_generators() -> list[_Generator]:
    """Return those on the stack that have an open block, innermost first."""
    return [_generators[frame] for frame in _stack() if frame in _generators]


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _warn_if_async_block_leaks(span: Any, parent: context.Context | None) -> None:
    block: Any = context.get_value(_ASYNC_KEY)
    if block is None or span.instrumentation_scope.name != semconv.SCOPE:
        return
    if block.thread == spans.current_thread() and block.frame_id not in map(id, _stack()):
        warn_once(
            f"block in {block.name}",
            f"a with block in the async generator {block.name} takes in its consumer's work; "
            "decorate the generator with @hoptrace.run or @hoptrace.agent",
        )


_runtime.span_start_hooks.append(_warn_if_async_block_leaks)
