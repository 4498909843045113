"""Finds the generator, if any, that may yield to a consumer from inside a `with` block."""

import dis
import functools
import inspect
from itertools import pairwise
from types import CodeType, FrameType

_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
# These enter a block on behalf of their caller.
_ENTERING = ("__enter__", "__aenter__", "enter_context", "enter_async_context")
# The shim's own wrappers already switch the context. The others run generators as fixtures.
_EXEMPT_CONSUMERS = ("hoptrace", "_pytest", "pluggy", "pytest_asyncio")


def yielding_frame(frame: FrameType | None) -> FrameType | None:
    """Given the frame that enters a block, return that of the generator that the block is in."""
    while frame is not None and (caller := frame.f_back) is not None:
        is_generator = frame.f_code.co_flags & _GENERATOR_FLAGS
        is_context_manager = is_generator and caller.f_code.co_name in _ENTERING
        if frame.f_code.co_name in _ENTERING or is_context_manager:
            frame = caller
        elif is_generator and _package(caller) not in _EXEMPT_CONSUMERS:
            return frame if _yields_repeatedly(frame.f_code) else None
        else:
            break
    return None


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@functools.lru_cache(maxsize=256)
def _yields_repeatedly(code: CodeType) -> bool:
    """Whether a generator is a stream. One with a single `yield` is set-up and tear-down.

    Frameworks use those for fixtures and dependencies, whose blocks are meant to cover the caller.
    """
    steps = list(dis.get_instructions(code))
    is_async = code.co_flags & inspect.CO_ASYNC_GENERATOR
    yields = [
        step.offset
        for before, step in pairwise(steps)
        if step.opname == "YIELD_VALUE" and not (is_async and before.opname == "SEND")  # An await.
    ]
    loops = [(step.argval, step.offset) for step in steps if "BACKWARD" in step.opname]
    return len(yields) > 1 or any(start <= at < end for at in yields for start, end in loops)
