"""`Queue`: traces a queue by putting each item in an envelope with its headers."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from hoptrace._messaging.messages import ReceiveAttempt, send
from hoptrace._protocol import envelope, semconv
from hoptrace._tracing import spans, turns


class Queue:
    """Wraps a `queue.Queue`, `asyncio.Queue` or `multiprocessing.Queue`, and behaves as it does.

    `put` traces a message and `get` its receipt. What an agent does after a `get` belongs to that
    item's run. Items put directly on the wrapped queue come out untraced. So does a `None` that is
    put from outside any agent, which is the usual signal to stop.
    """

    def __init__(self, queue: Any, name: str = "queue") -> None:
        if not (hasattr(queue, "put") and hasattr(queue, "get")):
            raise TypeError(f"hoptrace.Queue wraps an object with put and get, not {queue!r}")
        self._queue = queue
        self._name = name
        self._is_async = inspect.iscoroutinefunction(queue.get)
        self._is_ordered = any(cls.__name__ == "PriorityQueue" for cls in type(queue).__mro__)

    def put(self, item: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_async:
            return self._put_async(item, *args, **kwargs)
        return self._put(lambda value: self._queue.put(value, *args, **kwargs), item)

    def put_nowait(self, item: Any) -> Any:
        return self._put(self._queue.put_nowait, item)

    def get(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_async:
            return _get_async(ReceiveAttempt(blocks=True), lambda: self._queue.get(*args, **kwargs))
        blocks = bool(args[0] if args else kwargs.get("block", True))
        return _get(ReceiveAttempt(blocks), lambda: self._queue.get(*args, **kwargs))

    def get_nowait(self) -> Any:
        return _get(ReceiveAttempt(blocks=False), self._queue.get_nowait)

    def join(self) -> Any:
        if self._is_async:
            return self._join_async()
        with self._join_span():
            return self._queue.join()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Unpickling looks for hooks before `_queue` is set.
            raise AttributeError(name)
        return getattr(self._queue, name)

    def __class_getitem__(cls, item: Any) -> type["Queue"]:
        return cls

    def __repr__(self) -> str:
        return f"hoptrace.Queue({self._queue!r}, name={self._name!r})"

    def _put(self, put: Callable[[Any], Any], item: Any) -> Any:
        if _is_stop_signal(item):
            return put(item)
        with send(item, topic=self._name) as headers:
            return put(envelope.wrap(item, headers, self._is_ordered))

    async def _put_async(self, item: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_stop_signal(item):
            return await self._queue.put(item, *args, **kwargs)
        with send(item, topic=self._name) as headers:
            return await self._queue.put(
                envelope.wrap(item, headers, self._is_ordered), *args, **kwargs
            )

    async def _join_async(self) -> Any:
        with self._join_span():
            return await self._queue.join()

    def _join_span(self) -> Any:
        if not spans.in_trace():
            return contextlib.nullcontext()
        return spans.use(spans.start(f"join {self._name}", {semconv.WAIT: "join"}))


def _is_stop_signal(item: object) -> bool:
    return item is None and turns.current_turn() is None


def _get(attempt: ReceiveAttempt, get: Callable[[], Any]) -> Any:
    try:
        item, headers = envelope.unwrap(get())
    except BaseException as error:
        attempt.failed(error)
        raise
    attempt.succeeded([(item, headers)])
    return item


async def _get_async(attempt: ReceiveAttempt, get: Callable[[], Awaitable[Any]]) -> Any:
    try:
        item, headers = envelope.unwrap(await get())
    except BaseException as error:
        attempt.failed(error)
        raise
    attempt.succeeded([(item, headers)])
    return item
